# kubectl apply -k deploy/kubernetes. See docs/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: strainlake
resources: [cluster.yaml, network-policy.yaml, schedule.yaml]
images:
  # One image for all, since workers of another version are refused.
  - {name: strainlake, newName: registry.example.org/strainlake, newTag: 0.1.0}
