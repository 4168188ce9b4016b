# One replica leads, and the other stands by. Beside upstream's LeaderWorkerSet, add --only=burst to args.
apiVersion: apps/v1
kind: Deployment
metadata: {name: covey-operator, namespace: covey-system}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: covey-operator}
  template:
    metadata:
      labels: {app.kubernetes.io/name: covey-operator}
    spec:
      serviceAccountName: covey-operator
      nodeSelector: {kubernetes.io/os: linux}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: covey-operator}
      containers:
        - name: operator
          image: covey
          imagePullPolicy: IfNotPresent
          args: [operator, "--listen=:8080"]
          ports: [{name: metrics, containerPort: 8080}]
          startupProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 1, failureThreshold: 120}
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, timeoutSeconds: 10}
          readinessProbe: {httpGet: {path: /readyz, port: metrics}, periodSeconds: 2, timeoutSeconds: 5}
          # No limit, since the leader's memory grows with the number of pods in the cluster.
          resources:
            requests: {cpu: 50m, memory: 300Mi}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
