# One writer, with a claim and no Service. It locks a file on the claim and notes each start there.
# However the pod ends, its successor finds the lock free.
#
#   covey up --detach --wait -f no-service.yaml
#   kubectl --kubeconfig .covey/kubeconfig delete pod writer-0 --force
#   kubectl --kubeconfig .covey/kubeconfig wait pod writer-0 --for condition=Ready
#   covey exec writer-0 -- cat /data/starts
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: writer
spec:
  replicas: 1
  selector:
    matchLabels: {app: writer}
  template:
    metadata:
      labels: {app: writer}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: writer
          image: host
          volumeMounts:
            - {name: data, mountPath: /data}
          command:
            - python3
            - -uc
            - |
              import fcntl, signal
              signal.signal(signal.SIGTERM, signal.SIG_IGN)  # it holds on for as long as it can
              starts = open("/data/starts", "a", buffering=1)
              try:
                  fcntl.flock(starts, fcntl.LOCK_EX | fcntl.LOCK_NB)
                  print("free", file=starts)
              except BlockingIOError:
                  print("HELD", file=starts)
              print("started")
              signal.pause()
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Mi}
