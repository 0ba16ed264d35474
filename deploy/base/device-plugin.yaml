# Not a Kubernetes object: this is the configuration of NVIDIA's device plugin, which the cluster's admin installs.
# One Python process can't fill a GPU, so eight replicas take turns on each. Each needs 2 GB of it: on a card
# of under 16 GB, lower this number and `maxReplicas` in scaling.yaml.
version: v1
flags:
  plugin:
    sharedDevicesAllocationPolicy: packed # From the plugin's version 0.20: a node fills one GPU before the next.
sharing:
  timeSlicing:
    renameByDefault: true # To nvidia.com/gpu.shared, so that no replica can take a whole GPU by mistake.
    resources:
      - {name: nvidia.com/gpu, replicas: 8}
