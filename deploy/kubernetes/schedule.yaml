apiVersion: batch/v1
kind: CronJob
metadata:
  name: strainlake-refresh
spec:
  schedule: "0 2 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # A failed unit makes the exit status 1. The next refresh tries it again.
      backoffLimit: 0
      # A refresh that is stopped keeps its work, and one that hung would hold up every later one.
      activeDeadlineSeconds: 82800
      template:
        metadata:
          labels: {app.kubernetes.io/name: strainlake-refresh}
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: refresh
              image: strainlake
              args: [strainlake, refresh, --scheduler, "tcp://strainlake-scheduler:8786"]
              envFrom:
                - secretRef: {name: strainlake}
              resources:
                requests: {cpu: "1", memory: 2Gi}
              securityContext:
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: strainlake-compact
spec:
  schedule: "0 14 * * 0"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 1
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: compact
              image: strainlake
              args: [strainlake, compact]
              envFrom:
                - secretRef: {name: strainlake}
              resources:
                requests: {cpu: "1", memory: 2Gi}
              securityContext:
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
