apiVersion: apps/v1
kind: Deployment
metadata:
  name: motserve
spec:
  # There is no `replicas`: the autoscaler owns it.
  strategy:
    # A surge would wait for ever in a cluster that has no spare share of a GPU.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  minReadySeconds: 10
  progressDeadlineSeconds: 1800 # Pulling the image, and then the startup probe's 20 minutes.
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # The Service would otherwise define MOTSERVE_PORT, as a URL.
      terminationGracePeriodSeconds: 30 # More than preStop and the server's 10 s of draining.
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      affinity:
        podAffinity: # All on one node, whose GPU and cache they share. components/many-nodes lifts this.
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: motserve}
      containers:
        - name: motserve
          image: motserve
          env:
            # A runtime that is named never falls back: without a working GPU the pod exits.
            - {name: MOTSERVE_RUNTIME, value: tensorrt}
            - {name: MOTSERVE_MODEL, value: psmot-balance}
            - {name: MOTSERVE_SHED_QUEUE_SECONDS, value: "0.1"}
            - {name: MOTSERVE_TOKEN_FILE, value: /etc/motserve/token}
            - {name: MOTSERVE_PRIVATE_HEALTH, value: "true"}
            - {name: MOTSERVE_TLS_CERTIFICATE, value: /etc/motserve/tls.crt}
            - {name: MOTSERVE_TLS_KEY, value: /etc/motserve/tls.key}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: metrics, containerPort: 9464}
          resources:
            # No limit on the CPU: throttling would show in the latency.
            requests: {cpu: 1600m, memory: 4Gi} # Two fit a node of 4 vCPUs beside its own pods, and eight one of 16.
            limits: {nvidia.com/gpu.shared: 1, memory: 12Gi} # An eighth of a GPU: see device-plugin.yaml.
          # Kubernetes' gRPC probes speak no TLS, so these use the metrics port.
          startupProbe: # 20 minutes for the engine's build.
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 240
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
          lifecycle:
            # Leave the Service first, so that the streams that are then told to move land on other pods.
            preStop:
              sleep: {seconds: 5}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: cache, mountPath: /var/cache/motserve}
            - {name: scratch, mountPath: /tmp}
            - {name: secrets, mountPath: /etc/motserve, readOnly: true}
      volumes:
        - {name: cache, persistentVolumeClaim: {claimName: motserve-cache}}
        - {name: scratch, emptyDir: {}}
        - name: secrets
          projected:
            sources:
              - secret: {name: motserve-token}
              - secret: {name: motserve-tls}
