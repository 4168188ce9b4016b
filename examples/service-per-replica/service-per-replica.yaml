# Two groups of three. The leaders share the Service `team`, and each group's workers have their own,
# so one lookup gives a leader its workers, and another gives it the other leaders.
#
#   covey up --detach --wait -f service-per-replica.yaml
#   covey logs team-0
#   covey exec team-0 -- getent hosts team-0-1.team-0
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: team
spec:
  replicas: 2
  networkConfig:
    subdomainPolicy: LeadersSharedWorkersDedicated
  leaderWorkerTemplate:
    size: 3
    leaderTemplate:
      spec:
        terminationGracePeriodSeconds: 1
        containers:
          - name: leader
            image: host
            command:
              - python3
              - -uc
              - |
                import socket
                server = socket.create_server(("", 8000))
                while True:
                    with server.accept()[0] as worker:
                        print(worker.makefile().read(), "has joined")
    workerTemplate:
      spec:
        terminationGracePeriodSeconds: 1
        containers:
          - name: worker
            image: host
            command:
              - python3
              - -uc
              - |
                import os, signal, socket, time
                while True:
                    try:
                        with socket.create_connection((os.environ["LWS_LEADER_ADDRESS"], 8000)) as leader:
                            leader.sendall(socket.getfqdn().encode())
                        break
                    except OSError:  # the leader starts at the same time
                        time.sleep(0.1)
                signal.pause()
