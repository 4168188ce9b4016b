# What write_state.py stores in the cluster that it kills.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: db}
    spec: &claim {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}
  - {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: doomed}, spec: *claim}
  - apiVersion: v1
    kind: Pod
    metadata: {name: db}
    spec:
      terminationGracePeriodSeconds: 1
      containers: [{name: app, image: host, command: [sleep, infinity], volumeMounts: [{name: data, mountPath: /data}]}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: db}}]
  - apiVersion: v1
    kind: Pod
    metadata: {name: doomed}
    spec:
      containers:
        - name: app
          image: host
          command: [sh, -c, "trap '' TERM; echo doomed | tee /data/x; exec sleep infinity"]
          volumeMounts: [{name: data, mountPath: /data}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: doomed}}]
