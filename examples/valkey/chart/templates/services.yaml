apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "valkey.selector" . | nindent 4 }}
  ports: [{name: valkey, port: 6379}]
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-primary
spec:
  selector:
    statefulset.kubernetes.io/pod-name: {{ .Release.Name }}-0
  ports: [{name: valkey, port: 6379}]
