# Each stream has a connection of its own, so a plain Service balances them, and no proxy can time them out.
apiVersion: v1
kind: Service
metadata:
  name: motserve
spec:
  ports:
    - {name: grpc, port: 50051, targetPort: grpc}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: motserve
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: motserve}
  policyTypes: [Ingress, Egress] # With no egress rule: the server never calls out.
  ingress:
    - ports: [{port: grpc}]
    - ports: [{port: metrics}] # It has no token, so it is for the cluster's own pods.
      from: [{namespaceSelector: {}}]
