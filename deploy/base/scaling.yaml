apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: motserve
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: motserve}
  minReplicas: 2
  maxReplicas: 8 # One GPU. components/many-nodes raises it.
  # Whichever runs out first decides. The second comes through monitoring/prometheus-adapter.yml.
  # The detector's load is left out. It rises when the GPU is full, and another replica would only share that GPU.
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: AverageValue, averageValue: 1500m} # At 2 cores, frames wait for Python's lock.
    - type: Pods
      pods:
        metric: {name: motserve_stream_share}
        target: {type: AverageValue, averageValue: 600m}
  behavior:
    scaleDown: # Slowly, since a replica takes minutes to come back.
      stabilizationWindowSeconds: 900
      policies:
        - {type: Pods, value: 1, periodSeconds: 300}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: motserve
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow # A pod on a broken GPU must not block its node's repair.
  selector:
    matchLabels: {app.kubernetes.io/name: motserve}
