# A Redis primary and two replicas, each with a Sentinel beside it, run from the `redis-server` on your PATH.
apiVersion: v1
kind: Service
metadata:
  name: redis
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app: redis
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: redis
spec:
  serviceName: redis
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app: redis
  template:
    metadata:
      labels:
        app: redis
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: redis
          image: host
          command:
            - sh
            - -ec
            - |
              test "$HOSTNAME" = redis-0 || set -- --replicaof redis-0.redis 6379
              exec redis-server --dir /data --protected-mode no --repl-diskless-sync-delay 0 "$@"
          readinessProbe:
            exec:
              command: [sh, -c, "redis-cli info replication | grep -E 'role:master|master_link_status:up'"]
          volumeMounts:
            - {name: data, mountPath: /data}
        - name: sentinel
          image: host
          command:
            - sh
            - -ec
            - |
              # Sentinel looks for new replicas only every 10 s.
              until redis-cli -h redis-0.redis info replication | grep -q connected_slaves:2; do sleep 0.1; done
              cat >/data/sentinel.conf <<END
              sentinel resolve-hostnames yes
              sentinel monitor main redis-0.redis 6379 2
              sentinel down-after-milliseconds main 1000
              sentinel failover-timeout main 5000
              END
              exec redis-server /data/sentinel.conf --sentinel --protected-mode no
          readinessProbe:
            exec:
              command: [sh, -c, "redis-cli -p 26379 info sentinel | grep slaves=2,sentinels=3"]
          volumeMounts:
            - {name: data, mountPath: /data}
      volumes:
        - {name: data, emptyDir: {}}
