# Six Redis servers that announce their pod names, run from the `redis-server` on your PATH.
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
  replicas: 6
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app: redis
  template:
    metadata:
      labels:
        app: redis
    spec:
      containers:
        - name: redis
          image: host
          command: [redis-server]
          args:
            - --dir /data
            - --appendonly yes
            - --protected-mode no
            - --repl-diskless-sync-delay 0
            - --repl-ping-replica-period 1
            - --cluster-enabled yes
            - --cluster-node-timeout 1000
            - --cluster-preferred-endpoint-type hostname
            - --cluster-announce-hostname $(POD).redis
          env:
            - name: POD
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          readinessProbe:
            tcpSocket: {port: 6379}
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
