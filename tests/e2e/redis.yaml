# A primary, redis-0, and two replicas that find it by name. The image's own entry point starts each.
apiVersion: v1
kind: Service
metadata: {name: redis}
spec:
  clusterIP: None
  selector: {app: redis}
  ports: [{port: 6379}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: redis}
spec:
  serviceName: redis
  replicas: 3
  selector: {matchLabels: {app: redis}}
  template:
    metadata: {labels: {app: redis}}
    spec:
      initContainers:
        - name: configure
          image: redis:7
          command: [sh, -c]
          args:
            - |
              printf '%s\n' 'appendonly yes' 'protected-mode no' 'repl-diskless-sync-delay 0' >/conf/redis.conf
              [ "$HOSTNAME" = redis-0 ] || echo 'replicaof redis-0.redis 6379' >>/conf/redis.conf
          volumeMounts: [{name: conf, mountPath: /conf}]
      containers:
        - name: redis
          image: redis:7
          args: [redis-server, /conf/redis.conf]
          readinessProbe:
            exec:
              command: [sh, -c, "redis-cli info replication | grep -E 'role:master|master_link_status:up'"]
          volumeMounts: [{name: conf, mountPath: /conf}, {name: data, mountPath: /data}]
      volumes: [{name: conf, emptyDir: {}}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
