# One PostgreSQL server with a table, run from the `initdb` and `postgres` on your PATH.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: postgres
spec:
  selector:
    matchLabels:
      app: postgres
  template:
    metadata:
      labels:
        app: postgres
    spec:
      securityContext:
        runAsUser: 65534  # PostgreSQL refuses root, and wants a user that /etc/passwd knows
      initContainers:
        - name: initdb
          image: host
          command:
            - sh
            - -ec
            - |
              test ! -e /data/postgres || exit 0
              initdb --username=postgres --auth=trust --no-locale --no-sync /data/postgres
              echo 'CREATE TABLE orders (id int)' | postgres --single -D /data/postgres postgres
              initdb --sync-only /data/postgres
          volumeMounts:
            - {name: data, mountPath: /data}
      containers:
        - name: postgres
          image: host
          command:
            - postgres
            - -D/data/postgres
            - --unix_socket_directories=
            # The default of 200ms loses writes too, but only those of the last moment.
            - --wal_writer_delay=10s
            - --$(SETTING)
          envFrom:
            - configMapRef: {name: postgres}
          readinessProbe:
            exec:
              command: [pg_isready, --host=127.0.0.1, --username=postgres]
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 1Gi
