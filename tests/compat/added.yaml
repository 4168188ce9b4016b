# What write_state.py stores since 8c4878a, besides app.yaml and stored.yaml.
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Namespace, metadata: {name: added, labels: {pod-security.kubernetes.io/enforce: baseline}}}
  - {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: keep}, provisioner: example.test/disk, reclaimPolicy: Retain}
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: kept, namespace: added}
    spec: &claim {storageClassName: keep, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}
  - {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: retained, namespace: added}, spec: *claim}
  - apiVersion: v1
    kind: Pod
    metadata: {name: keeper, namespace: added}
    spec:
      nodeSelector: &up {kubernetes.io/hostname: node-0}  # node-3 goes down
      terminationGracePeriodSeconds: 1
      containers:
        - name: app
          image: example.test/web:1
          args: [infinity]  # runs only by the --entrypoint rule
          volumeMounts: [{name: data, mountPath: /data}, {name: scratch, mountPath: /scratch}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: kept}}, {name: scratch, emptyDir: {}}]
  - apiVersion: v1
    kind: Pod
    metadata: {name: leaver, namespace: added}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - {name: app, image: host, command: [sh, -c, "echo last words; exec sleep infinity"], volumeMounts: [{name: data, mountPath: /data}]}
      volumes: [{name: data, persistentVolumeClaim: {claimName: retained}}]
  - apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: target, namespace: added}
    spec:
      replicas: 4
      podManagementPolicy: Parallel
      selector: {matchLabels: {app: target}}
      template:
        metadata: {labels: {app: target}}
        spec: &idle
          nodeSelector: *up
          terminationGracePeriodSeconds: 1
          containers: [{name: app, image: host, command: [sleep, infinity]}]
  - apiVersion: apps/v1
    kind: DaemonSet
    metadata: {name: agent, namespace: added}
    spec:
      selector: {matchLabels: {app: agent}}
      template: {metadata: {labels: {app: agent}}, spec: *idle}
  - apiVersion: batch/v1
    kind: CronJob
    metadata: {name: nightly, namespace: added}
    spec:
      schedule: 0 3 * * *
      suspend: true  # or it would run when the archive is opened
      jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: app, image: host, command: ["true"]}]}}}}
  - apiVersion: disaggregatedset.x-k8s.io/v1
    kind: DisaggregatedSet
    metadata: {name: llm, namespace: added}
    spec:
      roles:
        - name: prefill
          spec: &role {replicas: 1, leaderWorkerTemplate: {size: 1, restartPolicy: None, workerTemplate: {spec: *idle}}}
        - {name: decode, spec: *role}
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata: {name: small}
    spec:
      matchConstraints:
        resourceRules: [{apiGroups: [example.test], apiVersions: [v1], operations: [UPDATE], resources: [widgets]}]
      validations: [{expression: object.spec.size < 10, message: too large}]
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    metadata: {name: small}
    spec: {policyName: small, validationActions: [Deny]}
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingWebhookConfiguration
    metadata: {name: absent}
    webhooks:
      - name: absent.example.test
        admissionReviewVersions: [v1]
        sideEffects: None
        clientConfig: {service: {namespace: added, name: absent}}
        rules: [{apiGroups: [example.test], apiVersions: [v1], operations: [DELETE], resources: [widgets]}]
