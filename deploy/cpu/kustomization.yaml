# The base, for a cluster with no GPU.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
images:
  - {name: motserve, newTag: 0.3.0-cpu}
patches:
  - path: deployment.yaml
  - patch: |-
      {$patch: delete, apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: motserve-cache, namespace: motserve}}
  - target: {kind: HorizontalPodAutoscaler, name: motserve}
    patch: |-
      - {op: replace, path: /spec/maxReplicas, value: 16}
      - {op: replace, path: /spec/metrics/0/resource/target/averageValue, value: 1200m}
      - op: add # Here each replica brings a detector of its own.
        path: /spec/metrics/-
        value: {type: Pods, pods: {metric: {name: motserve_detector_load}, target: {type: AverageValue, averageValue: 600m}}}
