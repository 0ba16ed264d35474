# For more than one GPU. The cluster's default storage class must offer ReadWriteMany, with file locks.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: PersistentVolumeClaim, name: motserve-cache}
    patch: |-
      - {op: replace, path: /spec/accessModes, value: [ReadWriteMany]}
  - target: {kind: HorizontalPodAutoscaler, name: motserve}
    patch: |-
      - {op: replace, path: /spec/maxReplicas, value: 40}
  - target: {kind: Deployment, name: motserve}
    patch: |-
      - op: replace
        path: /spec/template/spec/affinity/podAffinity
        value:
          preferredDuringSchedulingIgnoredDuringExecution: # A node fills up before the next one is used.
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {app.kubernetes.io/name: motserve}
