apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: strainlake
spec:
  scheduler:
    spec:
      automountServiceAccountToken: false
      securityContext: &pod
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: scheduler
          image: strainlake
          args: [dask, scheduler, --port, "8786", --no-dashboard, --dashboard-address, ":8787"]
          ports:
            - {name: tcp-comm, containerPort: 8786, protocol: TCP}
            - {name: http-dashboard, containerPort: 8787, protocol: TCP}
          readinessProbe:
            httpGet: {port: http-dashboard, path: /health}
          resources:
            requests: {cpu: 250m, memory: 1Gi}
          securityContext: &container
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
    service:
      type: ClusterIP
      selector:
        dask.org/cluster-name: strainlake
        dask.org/component: scheduler
      ports:
        - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
        - {name: http-dashboard, port: 8787, targetPort: http-dashboard, protocol: TCP}
  worker:
    replicas: 8
    spec:
      automountServiceAccountToken: false
      securityContext: *pod
      containers:
        - name: worker
          image: strainlake
          # Below the container's limit, so that Dask restarts a worker before the kernel kills it.
          args:
            [dask, worker, --name, $(DASK_WORKER_NAME), --nthreads, "1", --memory-limit, 3GiB,
             --no-dashboard, --dashboard-address, "127.0.0.1:0"]
          envFrom:
            - secretRef: {name: strainlake}
          resources:
            requests: {cpu: "1", memory: 3584Mi}
            limits: {memory: 3584Mi}
          securityContext: *container
