# Objects that fill the columns of `kubectl get`. The test writes each status through its subresource.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata: {name: printed, labels: {node-role.kubernetes.io/a: "", kubernetes.io/role: b}}
    spec: {unschedulable: true}
    status:
      conditions: [{type: Ready, status: "False"}]
      addresses: [{type: InternalIP, address: 10.0.0.1}]
      nodeInfo: {kubeletVersion: v1, osImage: os}
  - apiVersion: v1
    kind: Pod
    metadata: {name: printed}
    spec:
      readinessGates: [{conditionType: a.test/b}]
      initContainers: [{name: side, image: i, restartPolicy: Always}]
      containers: [{name: a, image: i}, {name: b, image: i, resources: {limits: {cpu: 500m}}}]
      securityContext: {supplementalGroups: [0, 7], runAsUser: 0}
      volumes: [{name: v, configMap: {name: c, defaultMode: 0}}]
    status:
      phase: Running
      podIP: 10.0.0.2
      conditions: [{type: Initialized, status: "True"}]
      initContainerStatuses: [{name: side, started: true, ready: true, restartCount: 1, state: {running: {}}}]
      containerStatuses:
        - {name: a, restartCount: 2, state: {terminated: {exitCode: 0, reason: Completed}}}
        - {name: b, state: {terminated: {exitCode: 2, reason: Error}}}
  - apiVersion: v1
    kind: Service
    metadata: {name: printed}
    spec: {type: LoadBalancer, externalIPs: [10.0.0.9], selector: {a: b, a.b: c}, ports: [{port: 80, targetPort: http}]}
    status: {loadBalancer: {ingress: [{hostname: b.test}, {ip: 10.0.0.3}]}}
  - apiVersion: v1
    kind: Endpoints
    metadata: {name: printed}
    subsets: [{addresses: [{ip: 10.0.0.1}, {ip: 10.0.0.2}], ports: [{name: a, port: 1}, {name: b, port: 2}]}]
  - apiVersion: discovery.k8s.io/v1
    kind: EndpointSlice
    metadata: {name: printed}
    addressType: IPv4
    ports: [{name: a, port: 1}, {name: b}]
    endpoints: [{addresses: [10.0.0.1, 10.0.0.2]}, {addresses: [10.0.0.3, 10.0.0.4], conditions: {ready: false}}]
  - apiVersion: v1
    kind: Event
    metadata: {name: printed}
    involvedObject: {kind: Pod, name: p, namespace: default, fieldPath: spec}
    source: {component: c, host: h}
    reason: Why
    message: " padded "
    type: Normal
    lastTimestamp: "2020-01-01T00:00:00Z"
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: printed}, data: {a: ""}, binaryData: {b: /w==}}
  - {apiVersion: v1, kind: Secret, metadata: {name: printed}, stringData: {a: b}}
  - {apiVersion: v1, kind: ServiceAccount, metadata: {name: printed}, secrets: [{name: a}]}
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: printed}
    spec: {volumeName: v, storageClassName: c, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
    status: {phase: Bound, accessModes: [ReadWriteMany, ReadWriteOnce], capacity: {storage: 2Gi}}
  - apiVersion: v1
    kind: PersistentVolume
    metadata: {name: printed}
    spec: {capacity: {storage: 1Gi}, accessModes: [ReadOnlyMany], hostPath: {path: /a}, claimRef: {namespace: a, name: b}}
  - apiVersion: v1
    kind: ResourceQuota
    metadata: {name: printed}
    status: {hard: {limits.cpu: "2", pods: "3", secrets: "9"}, used: {pods: "1"}}
  - {apiVersion: v1, kind: LimitRange, metadata: {name: printed}, spec: {limits: []}}
  - apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: printed}
    spec: &workload
      selector: {matchLabels: {a: b}, matchExpressions: [{key: c, operator: NotIn, values: [e, d]}]}
      template: &template
        metadata: {labels: {a: b}}
        spec: {containers: [{name: a, image: i}, {name: b, image: j}]}
    status: &counts {replicas: 2, readyReplicas: 1}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: printed}, spec: *workload, status: *counts}
  - {apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: printed}, spec: *workload, status: *counts}
  - {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: printed}, spec: *workload, status: {numberReady: 1}}
  - {apiVersion: v1, kind: ReplicationController, metadata: {name: printed}, spec: {template: *template}, status: *counts}
  - apiVersion: apps/v1
    kind: ControllerRevision
    metadata:
      name: printed
      ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: s, uid: u, controller: true}]
    revision: 2
    data: {spec: {a: 1}}
  - apiVersion: batch/v1
    kind: Job
    metadata: {name: printed}
    spec: &job
      parallelism: 2
      template: {spec: {restartPolicy: Never, containers: [{name: a, image: i}]}}
    status: {succeeded: 1, startTime: "2020-01-01T00:00:00Z"}
  - {apiVersion: batch/v1, kind: CronJob, metadata: {name: printed}, spec: {schedule: "@daily", jobTemplate: {spec: *job}}}
  - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: printed}, spec: {minAvailable: 50%}}
  - apiVersion: autoscaling/v2
    kind: HorizontalPodAutoscaler
    metadata: {name: printed}
    spec:
      scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: d}
      maxReplicas: 3
      metrics:
        - {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}
        - {type: External, external: {metric: {name: m}, target: {type: AverageValue, averageValue: "3"}}}
        - {type: Pods, pods: {metric: {name: m}, target: {type: AverageValue, averageValue: "3"}}}
  - {apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: printed}, spec: {renewTime: "2020-01-01T00:00:00.000120Z"}}
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: RoleBinding
    metadata: {name: printed}
    roleRef: {kind: Role, name: r}
    subjects: [{kind: User, name: u}, {kind: User, name: v}, {kind: ServiceAccount, namespace: a, name: b}]
  - {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: printed}, spec: {podSelector: {}}}
  - apiVersion: networking.k8s.io/v1
    kind: Ingress
    metadata: {name: printed}
    spec: {rules: [{host: a.test}, {host: b.test}], tls: [{secretName: s}]}
  - apiVersion: networking.k8s.io/v1
    kind: IngressClass
    metadata: {name: printed, annotations: {ingressclass.kubernetes.io/is-default-class: "true"}}
    spec: {controller: a.test/b, parameters: {apiGroup: a.test, kind: K, name: p}}
  - {apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: printed}, handler: h}
  - {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: printed}, value: -1}
  - apiVersion: storage.k8s.io/v1
    kind: StorageClass
    metadata: {name: printed, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
    provisioner: a.test/b
  - {apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: printed}, spec: {tokenRequests: [{audience: a}]}}
  - {apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: printed}}
  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: prints.a.test}
    spec:
      group: a.test
      scope: Cluster
      names: {kind: Print, plural: prints}
      versions:
        - name: v1
          served: true
          storage: true
          schema:
            openAPIV3Schema:
              type: object
              properties:
                sizes: {type: array, items: {type: number, minimum: 0, maximum: 1.5}, default: [1]}
                tags: {type: object, additionalProperties: {type: string, enum: [a]}}
