apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: motserve-watcher
spec:
  replicas: 1 # A second one would count the same cameras again.
  serviceName: motserve-watcher
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: watcher
          image: motserve
          args: [watch, /etc/site/site.toml]
          envFrom:
            - secretRef: {name: motserve-cameras, optional: true}
          ports:
            - {name: page, containerPort: 9465}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 2Gi}
          # A camera that is down fails no probe: a restart would not help it, and the page says why it is down.
          readinessProbe:
            httpGet: {path: /livez, port: page, scheme: HTTPS}
          livenessProbe:
            httpGet: {path: /livez, port: page, scheme: HTTPS}
            initialDelaySeconds: 30
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/motserve}
            - {name: site, mountPath: /etc/site, readOnly: true}
            - {name: secrets, mountPath: /etc/motserve, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: site, configMap: {name: motserve-site}}
        - {name: scratch, emptyDir: {}}
        - name: secrets
          projected:
            sources:
              - secret: {name: motserve-token}
              - secret: {name: motserve-page-token}
              - secret: {name: motserve-tls}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
