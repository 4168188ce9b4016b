# Needed only for covey/affinity. It must run on every node that has a client of such a Service.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: covey-proxy, namespace: covey-system}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: covey-proxy}
  template:
    metadata:
      labels: {app.kubernetes.io/name: covey-proxy}
    spec:
      serviceAccountName: covey-proxy
      priorityClassName: system-node-critical
      hostNetwork: true
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: [{operator: Exists}]
      containers:
        - name: proxy
          image: covey
          imagePullPolicy: IfNotPresent
          args: [proxy, --node=$(NODE), "--listen=127.0.0.1:10356"]
          env:
            - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          startupProbe: {httpGet: {host: 127.0.0.1, path: /healthz, port: 10356}, periodSeconds: 1, failureThreshold: 120}
          livenessProbe: {httpGet: {host: 127.0.0.1, path: /healthz, port: 10356}, timeoutSeconds: 10}
          readinessProbe: {httpGet: {host: 127.0.0.1, path: /readyz, port: 10356}, periodSeconds: 2, timeoutSeconds: 5}
          resources:
            requests: {cpu: 50m, memory: 160Mi}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            runAsUser: 0 # Kubernetes gives no other user a capability
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL], add: [NET_ADMIN]}
            seccompProfile: {type: RuntimeDefault}
