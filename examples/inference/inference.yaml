# One language model, split by layers across the pods of a group. `make inference` runs it: see docs/inference.md.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: llm
spec:
  replicas: 1
  leaderWorkerTemplate:
    size: 3
    # A process group cannot take in a new member, so when one pod fails, all start again.
    restartPolicy: RecreateGroupOnPodRestart
    leaderTemplate:
      metadata:
        labels: {role: leader}
      spec:
        terminationGracePeriodSeconds: 1  # a pod has nothing to save, and the new group waits for the old
        containers:
          - name: leader
            image: host
            command: [python3, -u, examples/inference/serve.py]
            resources:
              requests: {memory: 768Mi}
              limits: {memory: 2Gi}
            ports:
              - {name: http, containerPort: 8080}
            # The leader listens only once every pod has loaded its layers and joined.
            readinessProbe:
              httpGet: {path: /health, port: http}
              periodSeconds: 2
    workerTemplate:
      spec:
        terminationGracePeriodSeconds: 1
        containers:
          - name: worker
            image: host
            command: [python3, -u, examples/inference/serve.py]
            resources:
              requests: {memory: 512Mi}
              limits: {memory: 2Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: llm-leader
spec:
  selector:
    leaderworkerset.sigs.k8s.io/name: llm
    role: leader
  ports:
    - {name: http, port: 8080, targetPort: http}
