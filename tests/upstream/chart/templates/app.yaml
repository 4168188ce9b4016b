apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: web
  annotations: {covey/burst: {{ quote .Values.burst }}}
spec:
  replicas: 3
  serviceName: web
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - name: main
          image: busybox
          imagePullPolicy: Never
          command:
            - sh
            - -c
            - |-
              trap 'exit 0' TERM
              mkdir -p /tmp/www && cd /tmp/www && hostname > index.html
              httpd -f -p 0.0.0.0:8000 & wait
          {{- if .Values.held }}
          readinessProbe: {httpGet: {path: /ready, port: 8000}, periodSeconds: 1, timeoutSeconds: 30}
          {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: web
  annotations: {service.alpha.kubernetes.io/tolerate-unready-endpoints: "true"}
spec:
  clusterIP: None
  selector: {app: web}
---
apiVersion: v1
kind: Service
metadata:
  name: near
  annotations: {covey/affinity: apps.kubernetes.io/pod-index}
spec:
  selector: {app: web}
  ports: [{port: 8000}]
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: hook
  annotations: {helm.sh/hook: pre-install}
data: {text: "0123"}
