# Whoever reaches a scheduler or a worker can run code on it. This takes a network plugin that
# enforces policies.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: strainlake
spec:
  podSelector:
    matchLabels: {dask.org/cluster-name: strainlake}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {dask.org/cluster-name: strainlake}
        - podSelector:
            matchLabels: {app.kubernetes.io/name: strainlake-refresh}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: dask-operator}
