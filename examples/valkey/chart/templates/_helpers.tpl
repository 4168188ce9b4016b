{{- define "valkey.selector" -}}
app.kubernetes.io/name: valkey
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "valkey.password" -}}
name: REDISCLI_AUTH
valueFrom:
  secretKeyRef: {name: {{ .Release.Name }}, key: password}
{{- end }}
