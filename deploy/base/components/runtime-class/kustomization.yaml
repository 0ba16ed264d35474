# For clusters whose default container runtime is not NVIDIA's, such as k3s.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment, name: motserve}
    patch: |-
      - {op: add, path: /spec/template/spec/runtimeClassName, value: nvidia}
