apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: motserve
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: motserve}
  minReplicas: 2
  maxReplicas: 8 # One GPU. components/many-nodes raises it.
  # Whichever runs out first decides. The last two come through monitoring/prometheus-adapter.yml.
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 80} # 1.6 cores. At 2, frames wait for Python's lock.
    - type: Pods
      pods:
        metric: {name: motserve_detector_load}
        target: {type: AverageValue, averageValue: 600m}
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
