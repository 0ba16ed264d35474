apiVersion: v1
kind: Namespace
metadata:
  name: motserve
  labels: {pod-security.kubernetes.io/enforce: restricted}
