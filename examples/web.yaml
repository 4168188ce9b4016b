# Three StatefulSet pods and two groups, all listening on port 8080. Each serves its own /etc.
#
#   covey up --detach --wait -f examples/web.yaml
#   covey exec web-0 -- curl -s web-1.web:8080/hostname
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  clusterIP: None
  selector: {app: web}
  ports:
    - port: 8080
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: web
  annotations:
    covey/burst: all
spec:
  replicas: 3
  serviceName: web
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: server
          image: host
          command: [python3, -u, -m, http.server, "8080", --directory, /etc]
          readinessProbe:
            tcpSocket: {port: 8080}
            periodSeconds: 1
---
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: model
spec:
  replicas: 2
  networkConfig:
    subdomainPolicy: UniquePerReplica
  leaderWorkerTemplate:
    size: 2
    workerTemplate:
      spec:
        containers:
          - name: server
            image: host
            command: [python3, -u, -m, http.server, "8080", --directory, /etc]
            readinessProbe:
              tcpSocket: {port: 8080}
              periodSeconds: 1
