# A client reaches the cache on its own node; failing that, one in its zone; failing that, any.
#
#   covey up --nodes 4 --zones 2 -f nearest-endpoint.yaml --detach --wait
#   covey route client cache
#   covey logs client --follow
#   KUBECONFIG=.covey/kubeconfig kubectl delete pod same-node     # then same-zone
apiVersion: v1
kind: Service
metadata:
  name: cache
  annotations:
    # An endpoint on the client's node matches both keys, and one elsewhere in its zone matches one.
    covey/affinity: kubernetes.io/hostname,topology.kubernetes.io/zone
spec:
  selector: {app: cache}
  ports:
    - {port: 80, targetPort: 8000}
---
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Pod
    metadata:
      name: same-node
      labels: {app: cache}
    spec:
      nodeSelector: {kubernetes.io/hostname: node-0}
      containers: &cache
        - name: cache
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
  - apiVersion: v1
    kind: Pod
    metadata:
      name: same-zone
      labels: {app: cache}
    spec:
      nodeSelector: {kubernetes.io/hostname: node-2}
      containers: *cache
  - apiVersion: v1
    kind: Pod
    metadata:
      name: other-zone
      labels: {app: cache}
    spec:
      nodeSelector: {kubernetes.io/hostname: node-1}
      containers: *cache
---
apiVersion: v1
kind: Pod
metadata:
  name: client
spec:
  nodeSelector: {kubernetes.io/hostname: node-0}
  containers:
    - name: client
      image: host
      command:
        - python3
        - -uc
        - |
          import socket, time
          while True:
              try:
                  with socket.create_connection(("cache", 80), timeout=1) as cache:
                      print("answered by", cache.recv(100).decode())
              except OSError as error:
                  print("no answer:", error)
              time.sleep(0.25)
