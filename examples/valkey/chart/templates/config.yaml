apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
stringData:
  password: {{ required "set a password" .Values.password | quote }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  valkey.conf: |
    dir /data
    appendonly yes
    appendfsync always
    maxmemory {{ .Values.maxmemory }}
    repl-diskless-sync-delay 0
    # A replica that dialled the primary's old address gives up on it soon.
    repl-ping-replica-period 1
    repl-timeout 5
