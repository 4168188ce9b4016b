# A three-member etcd that runs the `etcd` on your PATH (3.4 or later):
#
#   covey up --detach --wait -f examples/etcd.yaml
#   covey exec etcd-0 -- etcdctl put greeting hello
#   covey down && covey up --detach --wait
#   covey exec etcd-2 -- etcdctl get greeting
apiVersion: v1
kind: Service
metadata:
  name: etcd
spec:
  clusterIP: None
  # No member is ready without a quorum, so they must find each other before that.
  publishNotReadyAddresses: true
  selector:
    app: etcd
  ports:
    - {name: client, port: 2379}
    - {name: peer, port: 2380}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: etcd
spec:
  serviceName: etcd
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app: etcd
  template:
    metadata:
      labels:
        app: etcd
    spec:
      terminationGracePeriodSeconds: 5
      containers:
        - name: etcd
          image: host
          command:
            - etcd
            - --name=$(NAME)
            - --data-dir=/data/etcd
            - --listen-client-urls=http://0.0.0.0:2379
            - --listen-peer-urls=http://0.0.0.0:2380
            - --advertise-client-urls=http://$(NAME).etcd:2379
            - --initial-advertise-peer-urls=http://$(NAME).etcd:2380
            - --initial-cluster=etcd-0=http://etcd-0.etcd:2380,etcd-1=http://etcd-1.etcd:2380,etcd-2=http://etcd-2.etcd:2380
          env:
            - name: NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
          ports:
            - {name: client, containerPort: 2379}
            - {name: peer, containerPort: 2380}
          readinessProbe:
            httpGet: {path: /health, port: client}
            periodSeconds: 2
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
