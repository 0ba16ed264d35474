# As device-plugin.yaml, but with MPS: the replicas run side by side, where with time slicing they take turns.
# Each is held to an eighth of the GPU's memory and multiprocessors. NVIDIA calls the plugin's MPS experimental.
version: v1
flags:
  plugin:
    sharedDevicesAllocationPolicy: packed
sharing:
  mps:
    renameByDefault: true
    resources:
      - {name: nvidia.com/gpu, replicas: 8}
