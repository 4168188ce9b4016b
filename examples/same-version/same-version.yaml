# Two versions of an application share one Service name, and each front end talks to its own version.
#
#   covey up -f same-version.yaml --detach --wait
#   covey route front-v2 back
#   covey logs --follow
#   KUBECONFIG=.covey/kubeconfig kubectl scale statefulset back-v2 --replicas 0    # v2 falls back on v1
apiVersion: v1
kind: Service
metadata:
  name: back
  annotations:
    covey/affinity: app.kubernetes.io/version
spec:
  selector: {app: back}
  ports:
    - {port: 80, targetPort: 8000}
---
apiVersion: v1
kind: List
items:
  - apiVersion: apps/v1
    kind: StatefulSet
    metadata:
      name: back-v1
    spec:
      replicas: 2
      selector:
        matchLabels: &back-v1 {app: back, app.kubernetes.io/version: v1}
      template:
        metadata:
          labels: *back-v1
        spec: &back
          containers:
            - name: back
              image: host
              command:
                - python3
                - -c
                - |
                  import socket
                  server = socket.create_server(("", 8000))
                  while True:
                      with server.accept()[0] as client:
                          client.send(socket.gethostname().encode())
              readinessProbe:
                tcpSocket: {port: 8000}
                periodSeconds: 1
  - apiVersion: apps/v1
    kind: StatefulSet
    metadata:
      name: back-v2
    spec:
      replicas: 1
      selector:
        matchLabels: &back-v2 {app: back, app.kubernetes.io/version: v2}
      template:
        metadata:
          labels: *back-v2
        spec: *back
  - apiVersion: v1
    kind: Pod
    metadata:
      name: front-v1
      labels: {app.kubernetes.io/version: v1}
    spec: &front
      containers:
        - name: front
          image: host
          command:
            - python3
            - -uc
            - |
              import socket, time
              while True:
                  try:
                      with socket.create_connection(("back", 80), timeout=1) as back:
                          print("answered by", back.recv(100).decode())
                  except OSError as error:
                      print("no answer:", error)
                  time.sleep(0.25)
  - apiVersion: v1
    kind: Pod
    metadata:
      name: front-v2
      labels: {app.kubernetes.io/version: v2}
    spec: *front
