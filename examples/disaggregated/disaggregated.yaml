# Prefill and decode roll out together, and each prefill pod reaches the decode pods of its own revision
# through one ordinary Service.
#
#   covey up -f disaggregated.yaml --detach --wait
#   covey logs disaggregatedset/llm --follow
#   sed s/model-1/model-2/ disaggregated.yaml | covey apply -f - --wait    # in another terminal
apiVersion: v1
kind: Service
metadata:
  name: decode
  annotations:
    covey/affinity: disaggregatedset.x-k8s.io/revision
spec:
  selector:
    disaggregatedset.x-k8s.io/name: llm
    disaggregatedset.x-k8s.io/role: decode
  ports:
    - {port: 80, targetPort: 8000}
---
apiVersion: disaggregatedset.x-k8s.io/v1
kind: DisaggregatedSet
metadata:
  name: llm
spec:
  roles:
    - name: prefill
      spec:
        replicas: 2
        leaderWorkerTemplate:
          workerTemplate:
            spec:
              containers:
                - name: prefill
                  image: host
                  env: &env
                    - {name: MODEL, value: model-1}
                  command:
                    - python3
                    - -uc
                    - |
                      import os, socket, time
                      while True:
                          try:
                              with socket.create_connection(("decode", 80), timeout=1) as decode:
                                  theirs = decode.recv(100).decode()
                          except OSError as error:
                              print("no answer:", error)
                          else:
                              print(f"{time.time():.3f} {os.environ['MODEL']} answered by {theirs}")
                              if theirs == os.environ["MODEL"]:
                                  open("/tmp/paired", "w").close()
                          time.sleep(0.05)
                  # Until its revision has a ready decode pod, a new prefill pod falls back on the old ones.
                  # So it takes no traffic until then.
                  readinessProbe:
                    exec: {command: [test, -e, /tmp/paired]}
                    periodSeconds: 1
    - name: decode
      spec:
        replicas: 2
        leaderWorkerTemplate:
          workerTemplate:
            spec:
              containers:
                - name: decode
                  image: host
                  env: *env
                  command:
                    - python3
                    - -c
                    - |
                      import contextlib, os, socket
                      server = socket.create_server(("", 8000))
                      while True:
                          with contextlib.suppress(ConnectionError), server.accept()[0] as client:
                              client.send(os.environ["MODEL"].encode())
                  readinessProbe:
                    tcpSocket: {port: 8000}
                    periodSeconds: 1
