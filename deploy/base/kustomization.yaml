# Replicas that share one GPU, with their monitoring. docs/deployment.md lists what the cluster needs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: motserve
labels:
  - pairs: {app.kubernetes.io/name: motserve}
    includeSelectors: true
images:
  - {name: motserve, newTag: 0.3.0-gpu}
resources:
  - namespace.yaml
  - cache.yaml
  - deployment.yaml
  - network.yaml
  - scaling.yaml
  - ../monitoring
