# The test adds the Secret `operator`, with the code and the key, and the webhook configurations.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: caches.example.com
spec:
  group: example.com
  scope: Namespaced
  names: {plural: caches, kind: Cache}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                replicas:
                  type: integer
                  x-kubernetes-validations:
                    - {rule: self >= oldSelf, message: a cache cannot shrink}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: operator
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects:
  - {kind: ServiceAccount, name: operator, namespace: default}
---
apiVersion: v1
kind: Service
metadata:
  name: operator
spec:
  selector: {app: operator}
  ports:
    - {port: 443, targetPort: 9443}
---
apiVersion: v1
kind: Pod
metadata:
  name: operator
  labels: {app: operator}
spec:
  serviceAccountName: operator
  containers:
    - name: kopf
      image: host
      command: [kopf, run, --standalone, --all-namespaces, /operator/cache_operator.py]
      readinessProbe:
        tcpSocket: {port: 9443}
      volumeMounts:
        - {name: operator, mountPath: /operator}
  volumes:
    - name: operator
      secret: {secretName: operator}
