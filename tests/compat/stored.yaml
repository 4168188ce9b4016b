# What write_state.py stores, besides app.yaml.
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Namespace, metadata: {name: other, labels: {team: a}}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: note, namespace: other}, data: {text: héllo}, binaryData: {raw: AP8=}}
  - {apiVersion: v1, kind: Secret, metadata: {name: word}, stringData: {word: open}}
  - {apiVersion: v1, kind: ServiceAccount, metadata: {name: reader}}
  - {apiVersion: v1, kind: Service, metadata: {name: outer}, spec: {type: NodePort, selector: {app: web}, ports: [{port: 8080}]}}
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: Role
    metadata: {name: reader}
    rules: [{apiGroups: [""], resources: [secrets], verbs: [get]}]
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: RoleBinding
    metadata: {name: reader}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: reader}
    subjects: [{kind: ServiceAccount, name: reader, namespace: default}]
  - {apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: leader}, spec: {holderIdentity: web-0}}
  - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}, spec: {minAvailable: 1, selector: {matchLabels: {app: web}}}}
  - apiVersion: networking.k8s.io/v1
    kind: NetworkPolicy
    metadata: {name: web}
    spec: {podSelector: {matchLabels: {app: web}}, ingress: [{from: [{podSelector: {}}]}]}
  - apiVersion: networking.k8s.io/v1
    kind: Ingress
    metadata: {name: web}
    spec: {defaultBackend: {service: {name: front, port: {number: 80}}}}
  - apiVersion: batch/v1
    kind: Job
    metadata: {name: once}
    spec: {template: {spec: {restartPolicy: Never, containers: [{name: app, image: host, command: [echo, ran]}]}}}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: tiny}
    spec:
      selector: {matchLabels: {app: tiny}}
      template:
        metadata: {labels: {app: tiny}}
        spec: {terminationGracePeriodSeconds: 1, containers: [{name: app, image: "example.test/tiny:1"}]}
  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: widgets.example.test}
    spec:
      group: example.test
      scope: Namespaced
      names: {kind: Widget, plural: widgets}
      versions:
        - name: v1
          served: true
          storage: true
          schema:
            openAPIV3Schema:
              type: object
              properties: {spec: {type: object, properties: {size: {type: integer}}}}
  - {apiVersion: example.test/v1, kind: Widget, metadata: {name: first}, spec: {size: 3}}
