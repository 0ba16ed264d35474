# The base, for a cluster with no GPU.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
images:
  - {name: motserve, newTag: 0.2.0-cpu}
patches:
  - path: deployment.yaml
