apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: motserve
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {app.kubernetes.io/name: motserve}
  podMetricsEndpoints:
    - {port: metrics, interval: 10s}
