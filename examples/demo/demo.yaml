# Run from this folder:  covey up -f demo.yaml   (or `make demo` from the top, which also asks the questions)
#
# Two groups of three count primes. Each group has a headless Service of its own.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: primes
spec:
  replicas: 2
  networkConfig:
    subdomainPolicy: UniquePerReplica
  leaderWorkerTemplate:
    size: 3
    workerTemplate:
      spec:
        containers:
          - name: counter
            image: host
            command: [python3, -u, primes.py]
            readinessProbe:
              httpGet: {path: /ready, port: 8000}
              periodSeconds: 1
---
# A quorum of three keeps the answers. No member is Ready until it reaches a peer by name, so starting
# them one by one would never end: a majority must start together, and have names before they are Ready.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ledger
  annotations:
    covey/burst: majority
spec:
  replicas: 3
  serviceName: ledger
  selector:
    matchLabels: {app: ledger}
  template:
    metadata:
      labels: {app: ledger}
    spec:
      containers:
        - name: member
          image: host
          command: [python3, -u, ledger.py, ledger-0.ledger, ledger-1.ledger, ledger-2.ledger]
          readinessProbe:
            httpGet: {path: /ready, port: 8000}
            periodSeconds: 1
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: ledger
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: ledger}
  ports:
    - port: 8000
