apiVersion: v1
kind: Service
metadata:
  name: motserve-watcher
spec:
  ports:
    - {name: page, port: 9465, targetPort: page}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: motserve-watcher
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {app.kubernetes.io/name: motserve-watcher}
  podMetricsEndpoints:
    - port: page
      interval: 10s
      scheme: https
      authorization:
        credentials: {name: motserve-page-token, key: page-token}
      tlsConfig:
        serverName: motserve.motserve.svc
        ca:
          secret: {name: motserve-tls, key: tls.crt}
