apiVersion: v1
kind: Service
metadata: {name: web}
spec: {clusterIP: None, selector: {app: web}, ports: [{port: 8080}]}
---
apiVersion: v1
kind: Service
metadata:
  name: front
  annotations: {covey/affinity: topology.kubernetes.io/zone, covey/affinity-min-endpoints: "1"}
spec: {selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: web
  annotations: {covey/burst: all}
spec:
  replicas: 2
  serviceName: web
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: server
          image: example.test/web:1
          command: [sh, -c, "echo started; exec python3 -m http.server 8080 --directory /etc"]
          readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}
---
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata: {name: model}
spec:
  leaderWorkerTemplate:
    size: 2
    restartPolicy: None  # or a resumed cluster would replace the group, and its paused pod with it
    workerTemplate:
      spec:
        terminationGracePeriodSeconds: 1
        containers: [{name: app, image: host, command: [sleep, infinity]}]
