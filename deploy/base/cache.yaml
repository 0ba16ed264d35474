# The replicas share their cache, so that one builds each TensorRT engine while the others wait.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: motserve-cache
spec:
  accessModes: [ReadWriteOnce] # Any number of pods, on one node.
  resources:
    requests: {storage: 10Gi}
