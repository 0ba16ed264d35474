apiVersion: apps/v1
kind: Deployment
metadata:
  name: motserve
spec:
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    spec:
      tolerations: null
      affinity: null
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: motserve}
      containers:
        - name: motserve
          env:
            - {name: MOTSERVE_RUNTIME, value: cpu}
            - {name: MOTSERVE_MODEL, value: psmot-fast}
          resources:
            # The detector starts a worker for each core of the limit.
            requests: {cpu: 1600m, memory: 1Gi}
            limits: {cpu: "2", memory: 3Gi, nvidia.com/gpu.shared: null}
      volumes:
        - {name: cache, emptyDir: {}, persistentVolumeClaim: null}
