apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ .Release.Name }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "valkey.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "valkey.selector" . | nindent 8 }}
      annotations:
        checksum/config: {{ include (print .Template.BasePath "/config.yaml") . | sha256sum }}
    spec:
      terminationGracePeriodSeconds: 60
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {{- include "valkey.selector" . | nindent 18 }}
      securityContext: {runAsNonRoot: true, runAsUser: 999, runAsGroup: 999, fsGroup: 999}
      initContainers:
        - name: configure
          image: {{ .Values.image }}
          command:
            - sh
            - -ec
            - |
              cat /template/valkey.conf >/config/valkey.conf
              if [ "${HOSTNAME##*-}" != 0 ]; then
                echo "replicaof {{ .Release.Name }}-0.{{ .Release.Name }} 6379" >>/config/valkey.conf
              fi
          volumeMounts:
            - {name: template, mountPath: /template}
            - {name: config, mountPath: /config}
      containers:
        - name: valkey
          image: {{ .Values.image }}
          # No command: the image's entry point starts the server.
          args: [/config/valkey.conf, --requirepass, $(REDISCLI_AUTH), --masterauth, $(REDISCLI_AUTH)]
          env:
            - {{- include "valkey.password" . | nindent 14 }}
          ports: [{name: valkey, containerPort: 6379}]
          readinessProbe:
            exec:
              command:
                - sh
                - -c
                - >-
                  valkey-cli ping | grep -q PONG &&
                  valkey-cli info replication | grep -Eq '^(role:master|master_link_status:up)'
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /config}
            - {name: data, mountPath: /data}
      volumes:
        - {name: template, configMap: {name: {{ .Release.Name }}}}
        - {name: config, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: {{ .Values.storage }}}
