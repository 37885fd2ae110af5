apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: stream-cls
spec:
  replicas: 3
  serviceName: stream-cls-workers
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: stream-cls}
  template:
    metadata:
      labels: {app.kubernetes.io/name: stream-cls}
    spec:
      terminationGracePeriodSeconds: 75 # The worker gives itself 60 seconds to finish its batch and save.
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: stream-cls}
      containers:
        - name: worker
          image: stream-cls
          args:
            - run
            - --group=classifier
            - --input=kafka://kafka:9092/events
            - --output=kafka://kafka:9092/predictions
            - --state=/var/lib/stream-cls
            - --http=0.0.0.0:9640
            - --config=/etc/stream-cls/settings.toml
          env: # So that a restart does not fetch an encoder again.
            - {name: HF_HOME, value: /var/lib/stream-cls/.cache/huggingface}
          ports:
            - {name: http, containerPort: 9640}
          # HTTP starts once the state is loaded. Catching up comes later, and only /readyz waits for that.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          resources: # For the default model.memory_mib and join.max_mib, both full.
            requests: {cpu: "1", memory: 1536Mi}
            limits: {cpu: "2", memory: 1536Mi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/stream-cls}
            - {name: settings, mountPath: /etc/stream-cls, readOnly: true}
            - {name: secrets, mountPath: /run/secrets/stream-cls, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: settings, configMap: {name: stream-cls}}
        - {name: secrets, secret: {secretName: stream-cls}}
        - {name: tmp, emptyDir: {sizeLimit: 1Gi}} # The kernels, and two copies of a model during a rollback.
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 8Gi}
