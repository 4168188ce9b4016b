"""Objects that covey and kube-apiserver both accept or refuse. tests/upstream runs them on the latter."""
# ruff: noqa: E501 (a row a line)

from itertools import count

import pytest

from covey.api.errors import BadRequest, Invalid
from covey.api.objects import key_of, with_metadata
from covey.api.verbs import FieldValidation, WriteOptions
from tests.api.validation.objects import CLAIM_SPEC, RESOURCES, changed, make

DRY = WriteOptions(dry_run=True, validation=FieldValidation.STRICT)
_VOLUME = "spec.volumes: [{name: v, %s}]"
_MOUNT = "spec.volumes: [{name: v}], container.volumeMounts: [{name: v, mountPath: /v, %s}]"
_NODE_TERM = (
    "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms: [%s]"
)
_POD_TERM = "spec.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution: [%s]"
_SPREAD = "spec.topologySpreadConstraints: [{topologyKey: z, whenUnsatisfiable: DoNotSchedule, %s}]"
_INDEXED = "spec.completionMode: Indexed, spec.completions: 11"

# fmt: off
#: kind -> [(changes, a part of the message)]
REFUSED = {
    "Pod": [
        ("name: A", 'metadata.name: Invalid value: "A": a lowercase RFC 1123 subdomain'),
        ("metadata.labels: {a: 'b c'}", 'metadata.labels: Invalid value: "b c": a valid label must'),
        ("metadata.labels: {a: 1}", "cannot unmarshal number"),
        ("annotations: {'a b': c}", 'metadata.annotations: Invalid value: "a b": name part must'),
        ("metadata.ownerReferences: [{apiVersion: v1, kind: Pod, name: a}]", "uid"),
        ("metadata.finalizers: [orphan, foregroundDeletion]", "cannot be both set"),
        ("spec.containers: []", "spec.containers: Required value"),
        ("spec.containers: {name: c}", "cannot unmarshal object"),
        ("container.imagee: x", 'strict decoding error: unknown field "spec.containers[0].imagee"'),
        ("container.image: null", "spec.containers[0].image: Required value"),
        ("container.name: a.b", "must not contain dots"),
        ("container.imagePullPolicy: always", 'Unsupported value: "always": supported values: "Always", "If'),
        ("container.ports: [{containerPort: 70000}]", "must be between 1 and 65535, inclusive"),
        ("container.ports: [{containerPort: '80'}]", "cannot unmarshal string"),
        ("container.ports: [{containerPort: 80, name: a-name-of-16-chars}]", "no more than 15 characters"),
        ("container.env: [{name: 'A=B'}]", "printable ASCII characters other than '='"),
        ("container.env: [{name: A, value: true}]", "cannot unmarshal bool"),
        ("container.env: [{name: A, valueFrom: {}}]", "must specify one of: `fieldRef`"),
        ("container.env: [{name: A, valueFrom: {fieldRef: {fieldPath: spec.x}}}]", "fieldRef.fieldPath"),
        ("container.env: [{name: A, valueFrom: {secretKeyRef: {name: s}}}]", "secretKeyRef.key: Required"),
        ("container.env: [{name: A, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: 2}}}]", "divisor"),
        ("container.envFrom: [{configMapRef: {}}]", "configMapRef.name: Required value"),
        ("container.volumeMounts: [{name: v, mountPath: /v}]", 'volumeMounts[0].name: Not found: "v"'),
        (_MOUNT % "subPath: a/../../b", "must not contain '..'"),
        (_MOUNT % "subPath: /etc", "must be a relative path"),
        (_MOUNT % "subPathExpr: ../$(A)", "must not contain '..'"),
        (_MOUNT % "subPath: a, subPathExpr: b", "subPathExpr and subPath are mutually exclusive"),
        (_VOLUME % "configMap: {name: c, defaultMode: 555}", "between 0 and 0777 (octal), both inclusive"),
        (_VOLUME % "configMap: {name: c, items: [{key: k, path: ../x}]}", "must not contain '..'"),
        (_VOLUME % "secret: {secretName: s, items: [{key: k, path: ..data}]}", "must not start with '..'"),
        (_VOLUME % "secret: {}", "secret.secretName: Required value"),
        (_VOLUME % "hostPath: {path: /a/../b}", "must not contain '..'"),
        (_VOLUME % "emptyDir: {}, hostPath: {path: /}", "may not specify more than 1 volume type"),
        (_VOLUME % "downwardAPI: {items: [{path: /x, fieldRef: {fieldPath: metadata.name}}]}", "relative path"),
        (_VOLUME % "projected: {sources: [{serviceAccountToken: {path: ../t}}]}", "must not contain '..'"),
        ("spec.volumes: [{name: v}, {name: v}]", 'spec.volumes[1].name: Duplicate value: "v"'),
        ("container.readinessProbe: {}", "readinessProbe: Required value: must specify a handler type"),
        ("container.readinessProbe: {httpGet: {}}", "httpGet.port: Invalid value: 0"),
        ("container.livenessProbe: {tcpSocket: {port: 1}, successThreshold: 2}", "must be 1"),
        ("container.startupProbe: {exec: {command: [a]}, periodSeconds: -1}", "greater than or equal to 0"),
        ("container.lifecycle.preStop: {exec: {}}", "preStop.exec.command: Required value"),
        ("container.resources.limits: {cpu: lots}", "uantit"),
        ("container.resources.limits: {gpu: 1}", "must be a standard resource for containers"),
        ("container.resources: {limits: {cpu: 1}, requests: {cpu: 2}}", "less than or equal to cpu limit of 1"),
        ("container.resources.requests: {a.io/gpu: 1}", "Limit must be set for non overcommitable resources"),
        ("container.securityContext.runAsUser: -1", "must be between 0 and 2147483647, inclusive"),
        ("container.lifecycle.preStop.sleep.seconds: 31", "less than terminationGracePeriodSeconds (30)"),
        ("spec.hostNetwork: true, container.ports: [{containerPort: 1, hostPort: 2}]", "must match `containerPort`"),
        ("container.ports: [{containerPort: 1, hostPort: 2}, {containerPort: 3, hostPort: 2}]", '"TCP//2"'),
        ("container.securityContext.seccompProfile.type: Localhost", "localhostProfile: Required value"),
        ("metadata.finalizers: [mine]", "neither a standard finalizer name nor is it fully qualified"),
        ("spec.initContainers: [{name: c, image: i}]", 'spec.initContainers[0].name: Duplicate value: "c"'),
        ("spec.initContainers: [{name: i, image: i, readinessProbe: {grpc: {port: 1}}}]", "without restartPolicy=Always"),
        ("spec.hostname: A", "spec.hostname: Invalid value"),
        ("spec.hostAliases: [{ip: 10.0.0.1, hostnames: [\"a\\nb\"]}]", "hostAliases[0].hostnames[0]: Invalid"),
        ("spec.hostAliases: [{ip: nowhere}]", "must be a valid IP address"),
        ("spec.dnsPolicy: None", "spec.dnsConfig"),
        ("spec.dnsConfig.searches: ['a b']", "spec.dnsConfig.searches[0]: Invalid value"),
        ("spec.nodeName: node, spec.schedulingGates: [{name: g}]", "cannot be set until all schedulingGates"),
        ("spec.tolerations: [{value: v}]", "operator must be Exists when `key` is empty"),
        (_NODE_TERM % "", "must have at least one node selector term"),
        (_NODE_TERM % "{matchExpressions: [{key: k, operator: Is}]}", "not a valid selector operator"),
        (_POD_TERM % "{labelSelector: {}}", "topologyKey: Required value"),
        (_POD_TERM % "{topologyKey: z, labelSelector: {matchExpressions: [{key: k, operator: In}]}}", "values: Required"),
        (_SPREAD % "maxSkew: 0", "maxSkew: Invalid value: 0: must be greater than zero"),
    ],
    "StatefulSet": [
        ("spec.selector.matchLabels.app: b", "`selector` does not match template `labels`"),
        ("spec.selector: null", "spec.selector: Required value"),
        ("spec.selector: {}", "empty selector is invalid for statefulset"),
        ("spec.selector.matchExpressions: [{key: k, operator: Gt, values: ['1']}]", "not a valid selector operator"),
        ("spec.replicas: -1", "spec.replicas: Invalid value: -1: must be greater than or equal to 0"),
        ("spec.replicas: 3000000000", "cannot unmarshal number 3000000000"),
        ("spec.serviceName: a.b", "spec.serviceName: Invalid value"),
        ("spec.podManagementPolicy: Burst", "must be 'OrderedReady' or 'Parallel'"),
        ("spec.updateStrategy: {type: OnDelete, rollingUpdate: {}}", "only allowed for updateStrategy 'RollingUpdate'"),
        ("spec.updateStrategy.rollingUpdate.partition: -1", "partition: Invalid value: -1"),
        ("spec.ordinals.start: -1", "spec.ordinals.start: Invalid value: -1"),
        ("spec.persistentVolumeClaimRetentionPolicy.whenScaled: Keep", 'whenScaled: Unsupported value: "Keep"'),
        ("spec.template.spec.restartPolicy: Never", 'Unsupported value: "Never": supported values: "Always"'),
        ("spec.template.spec.activeDeadlineSeconds: 5", "activeDeadlineSeconds: Forbidden"),
        ("name: a.b", "must not contain dots"),
    ],
    "Deployment": [
        ("spec.strategy.rollingUpdate: {maxSurge: 0, maxUnavailable: 0%}", "may not be 0 when `maxSurge` is 0"),
        ("spec.strategy.rollingUpdate.maxUnavailable: '1'", "a valid percent string must be a numeric string"),
        ("spec.strategy.rollingUpdate.maxUnavailable: 101%", "must not be greater than 100%"),
        ("spec.strategy: {type: Recreate, rollingUpdate: {}}", "when strategy `type` is 'Recreate'"),
        ("spec.minReadySeconds: 600", "must be greater than minReadySeconds"),
    ],
    "DaemonSet": [
        ("spec.updateStrategy.rollingUpdate.maxSurge: 1", "may not be set when maxUnavailable is non-zero"),
        ("spec.updateStrategy.rollingUpdate.maxUnavailable: 0%", "cannot be 0 when maxSurge is 0"),
        ("spec.updateStrategy.rollingUpdate.maxUnavailable: 101%", "must not be greater than 100%"),
        ("spec.updateStrategy.type: Recreate", "Unsupported value"),
        ("spec.revisionHistoryLimit: -1", "must be greater than or equal to 0"),
    ],
    "CronJob": [
        ("spec.schedule: ''", "spec.schedule: Required value"),
        ("spec.schedule: '* * * *'", "expected exactly 5 fields, found 4: [* * * *]"),
        ("spec.schedule: '60 * * * *'", "end of range (60) above maximum (59): 60"),
        ("spec.schedule: '0 0 0 * *'", "beginning of range (0) below minimum (1): 0"),
        ("spec.schedule: '0 0 * * 7'", "end of range (7) above maximum (6): 7"),
        ("spec.schedule: '5-1 * * * *'", "beginning of range (5) beyond end of range (1): 5-1"),
        ("spec.schedule: '*/0 * * * *'", "step of range should be a positive number: */0"),
        ("spec.schedule: '0 0 L * *'", 'failed to parse int from L: strconv.Atoi: parsing "L": invalid syntax'),
        ("spec.schedule: '@reboot'", "unrecognized descriptor: @reboot"),
        ("spec.schedule: '@every day'", 'failed to parse duration @every day: time: invalid duration "day"'),
        ("spec.schedule: 'TZ=UTC 0 0 * * *'", "cannot use TZ or CRON_TZ in schedule, use timeZone field instead"),
        ("spec.timeZone: Mars/Olympus", "unknown time zone Mars/Olympus"),
        ("spec.timeZone: ../etc", "unknown time zone ../etc"),
        ("spec.timeZone: Local", "timeZone must be an explicit time zone"),
        ("spec.timeZone: ''", "timeZone must be nil or non-empty string"),
        ("spec.concurrencyPolicy: Queue", 'supported values: "Allow", "Forbid", "Replace"'),
        ("spec.startingDeadlineSeconds: -1", "must be greater than or equal to 0"),
        ("spec.failedJobsHistoryLimit: -1", "must be greater than or equal to 0"),
        ("spec.jobTemplate.spec.completionMode: Indexed", "spec.jobTemplate.spec.completions: Required value"),
        ("spec.jobTemplate.spec.selector: {}", "`selector` will be auto-generated"),
        ("name: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa", "must be no more than 52 characters"),
    ],
    "Job": [
        ("spec.template.spec.restartPolicy: Always", "spec.template.spec.restartPolicy"),
        (f"name: {'a' * 64}", "must be no more than 63"),
        (f"name: {'a' * 61}, {_INDEXED}", "will not able to create pod"),
        ("spec.completionMode: Indexed, spec.parallelism: 2", "spec.completions: Required value"),
        ("spec.completionMode: Indexed, spec.completions: -1, spec.successPolicy.rules: [{succeededIndexes: '0'}]", "spec.completions: Invalid"),
        ("spec.backoffLimitPerIndex: 1", "requires indexed completion mode"),
        (_INDEXED + ", spec.successPolicy.rules: [{succeededIndexes: '3,1'}]", "succeededIndexes: Invalid value"),
        ("spec.podFailurePolicy.rules: [{action: Ignore}]", "spec.podFailurePolicy.rules[0]"),
        ("spec.selector.matchLabels: {a: b}, spec.template.metadata.labels: {a: b}", "`selector` not auto-generated"),
    ],
    "PodDisruptionBudget": [
        ("spec: {minAvailable: 1, maxUnavailable: 1}", "minAvailable and maxUnavailable cannot be both set"),
        ("spec.minAvailable: half", "a valid percent string"),
    ],
    "Service": [
        ("name: 1a", "a DNS-1035 label must consist of"),
        (f"name: {'a' * 64}", "must be no more than 63 characters"),
        ("spec.ports: null", "spec.ports: Required value"),
        ("spec.ports: [{name: a}]", "spec.ports[0].port: Invalid value: 0"),
        ("spec.ports: [{port: 1}, {port: 2}]", "spec.ports[0].name: Required value"),
        ("spec.ports: [{name: a, port: 1}, {name: b, port: 1}]", "spec.ports[1]: Duplicate value"),
        ("spec.ports.0.targetPort: '80'", "spec.ports[0].targetPort: Invalid value"),
        ("spec.ports.0.protocol: tcp", 'spec.ports[0].protocol: Unsupported value: "tcp"'),
        ("spec.ports.0.nodePort: 30001", "may not be used when `type` is 'ClusterIP'"),
        ("spec.type: NodePort, spec.clusterIP: None", "may not be set to 'None' for NodePort services"),
        ("spec.type: ExternalName", "spec.externalName: Required value"),
        ("spec.clusterIP: nowhere", "spec.clusterIP"),
        ("spec.externalTrafficPolicy: Local", "may only be set for externally-accessible services"),
        ("spec.sessionAffinity: ClientIP, spec.sessionAffinityConfig.clientIP.timeoutSeconds: 0", "timeoutSeconds"),
        ("spec.trafficDistribution: Near", 'spec.trafficDistribution: Unsupported value: "Near"'),
    ],
    "Endpoints": [
        ("subsets.0.addresses.0.ip: 127.0.0.1", "may not be in the loopback range"),
        ("subsets.0.addresses.0.ip: 169.254.0.7", "may not be in the link-local range"),
        ("subsets.0.addresses.0.hostname: A", "hostname: Invalid value"),
    ],
    "EndpointSlice": [
        ("endpoints.0.addresses: ['10.0.0.1; drop']", "endpoints[0].addresses[0]: Invalid value"),
        ("endpoints.0.addresses: ['fd00::1']", "must be an IPv4 address"),
        ("endpoints.0.addresses: []", "must contain at least 1 address"),
    ],
    "ConfigMap": [
        ("data: {a/b: c}", 'data[a/b]: Invalid value: "a/b": a valid config key'),
        ("data: {..: c}", "must not be '..'"),
        ("data: {..data: c}", "must not start with '..'"),
        ("data: {a: b}, binaryData: {a: Yg==}", "duplicate of key present in binaryData"),
        (f"data: {{a: {'x' * 2**20}, b: x}}", "Too long: may not be more than 1048576 bytes"),
    ],
    "Secret": [
        ("data: {a: 'not base64'}", "illegal base64 data"),
        ("stringData: {../a: b}", "a valid config key"),
        (f"stringData: {{a: {'x' * 2**20}, b: x}}", "data: Too long: may not be more than 1048576 bytes"),
        ("type: kubernetes.io/tls", "data[tls.crt]: Required value"),
        ("type: kubernetes.io/dockerconfigjson, stringData: {.dockerconfigjson: x}", "<secret contents redacted>"),
    ],
    "PersistentVolumeClaim": [
        ("spec.accessModes: null", "at least 1 access mode is required"),
        ("spec.resources: null", "spec.resources[storage]: Required value"),
    ],
    "Lease": [("spec.renewTime: '2024-01-02T03:04:05Z'", "2006-01-02T15:04:05.000000Z")],
    "Namespace": [("name: a.b", "must not contain dots")],
    "Node": [("spec.taints: [{key: k, effect: Never}]", 'effect: Unsupported value: "Never"')],
    "Role": [("rules.0.verbs: null", "verbs must contain at least one value")],
    "RoleBinding": [("subjects.0.kind: Robot", 'subjects[0].kind: Unsupported value: "Robot"')],
    "CustomResourceDefinition": [
        ("name: other.example.com", 'must be spec.names.plural+"."+spec.group'),
        ("spec.versions.0.storage: false", "exactly one version marked as storage version"),
        ("spec.versions.0.schema: null", "Required value"),
        ("schema.properties.spec: {}", "properties[spec].type: Required value: must not be empty"),
        ("schema.properties.spec: {type: array}", "properties[spec].items: Required value"),
        ("schema.properties.spec: {type: integer, default: x}", "properties[spec].default: Invalid value"),
        ("schema.properties.spec: {type: object, $ref: '#/a'}", "$ref is not supported"),
    ],
    "LeaderWorkerSet": [
        ("spec.networkConfig.subdomainPolicy: Mine", 'subdomainPolicy: Unsupported value: "Mine"'),
        ("spec.startupPolicy: Now", 'spec.startupPolicy: Unsupported value: "Now"'),
        ("spec.replicas: -1", "spec.replicas in body should be greater than or equal to 0"),
        ("spec.replica: 1", 'strict decoding error: unknown field "spec.replica"'),
        ("group.size: 0", "spec.leaderWorkerTemplate.size: Invalid value"),
        ("group.size: two", 'size in body must be of type integer: "string"'),
        ("group.workerTemplate: null", "spec.leaderWorkerTemplate.workerTemplate: Required value"),
        ("rolling.maxSurge: 101%", "rollingUpdateConfiguration.maxSurge: Invalid value"),
        ("rolling.maxUnavailable: -1", "rollingUpdateConfiguration.maxUnavailable: Invalid value"),
        ("group.size: 8, group.subGroupPolicy.subGroupSize: 3", "subGroupSize"),
        ("group.size: 2, group.subGroupPolicy.subGroupSize: 3", "subGroupSize"),
        ("group.size: 4, group.subGroupPolicy: {subGroupSize: 2, subGroupPolicyType: LeaderExcluded}", "subGroupSize"),
    ],
}

#: (kind, changes at create, changes at update, a part of the message or None where it is accepted)
UPDATES = [
    ("Pod", "", "container.image: other", None),
    ("Pod", "", "container.args: [x]", "pod updates may not change fields other than"),
    ("Pod", "spec.tolerations: [{key: k}]", "spec.tolerations: []", "existing toleration can not be modified"),
    ("Pod", "", "spec.tolerations: [{key: k}]", None),
    ("Pod", "", "spec.schedulingGates: [{name: g}]", "only deletion is allowed"),
    ("Pod", "spec.schedulingGates: [{name: g}]", "spec.schedulingGates: null, spec.nodeSelector: {a: b}", None),
    ("Pod", "spec.activeDeadlineSeconds: 5", "spec.activeDeadlineSeconds: 6", "less than or equal to previous"),
    ("StatefulSet", "", "spec.serviceName: web", "updates to statefulset spec for fields other than 'replicas', 'ordinals'"),
    ("StatefulSet", "", "spec.podManagementPolicy: Parallel", "and 'minReadySeconds' are forbidden"),
    ("StatefulSet", "", f"spec.volumeClaimTemplates: [{{metadata: {{name: d}}, spec: {CLAIM_SPEC}}}]", "are forbidden"),
    ("StatefulSet", "", "spec.replicas: 0, spec.ordinals.start: 3, spec.revisionHistoryLimit: 1", None),
    ("Deployment", "", "spec.selector.matchLabels.b: c, spec.template.metadata.labels.b: c", "field is immutable"),
    ("Job", "", "spec.template.spec.hostname: h", "field is immutable"),
    ("Job", "spec.suspend: true", "spec.template.spec.nodeSelector: {a: b}", None),
    ("Service", "", "spec.clusterIP: None, spec.clusterIPs: [None]", "may not change once set"),
    ("Service", "", "spec.type: ExternalName, spec.externalName: example.com.", None),
    ("Service", "spec.type: LoadBalancer, spec.externalTrafficPolicy: Local", "spec.type: ClusterIP", None),
    ("Service", "spec: {type: ExternalName, externalName: a.b}", "spec.type: ClusterIP, spec.ports: [{port: 1}]", None),
    ("ConfigMap", "immutable: true", "data: {a: b}", "data: Forbidden: field is immutable when `immutable` is set"),
    ("Secret", "", "type: other", "field is immutable"),
    ("PersistentVolumeClaim", "", "spec.volumeName: v", None),
    ("PersistentVolumeClaim", "", "spec.accessModes: [ReadWriteMany]", "spec is immutable after creation"),
    ("RoleBinding", "", "roleRef.name: other", "cannot change roleRef"),
    ("LeaderWorkerSet", "", "group.size: 3, spec.networkConfig.subdomainPolicy: LeadersSharedWorkersDedicated", None),
    ("LeaderWorkerSet", "", "group.subGroupPolicy.subGroupSize: 1", "subGroup"),
    ("LeaderWorkerSet", "group.size: 2, group.subGroupPolicy.subGroupSize: 1", "group.subGroupPolicy.subGroupSize: 2", "immutable"),
]

#: (kind, changes): accepted, and read back alike.
ACCEPTED = [
    *((kind, "") for kind in ("Pod", "StatefulSet", "Deployment", "ReplicaSet", "DaemonSet", "Job", "LeaderWorkerSet")),
    *((kind, "") for kind in ("Service", "Endpoints", "EndpointSlice", "PersistentVolumeClaim", "PodDisruptionBudget")),
    *((kind, "") for kind in ("Role", "RoleBinding", "Namespace", "NetworkPolicy", "CustomResourceDefinition", "Secret")),
    *(("Pod", f"container.image: '{image}'") for image in ("a", "a:latest", "r:5000/a", "a@sha256:" + "0" * 64)),
    ("Pod", "container.resources.limits: {cpu: 0.5, memory: 1024Mi, a.io/gpu: 2, ephemeral-storage: 1.5Gi}"),
    ("Pod", "container.resources.requests: {cpu: 1000m, memory: '1e9', ephemeral-storage: 1000000}"),
    ("Pod", "container.resources.requests: {cpu: '0.0001', memory: 0.1Gi, ephemeral-storage: '12e2'}"),
    ("Pod", "container.tty: false, container.workingDir: '', container.args: ['', null], spec.nodeSelector: {}"),
    ("Pod", "container.securityContext: {runAsUser: 0, privileged: false}, spec.terminationGracePeriodSeconds: 0"),
    ("Pod", "container.readinessProbe: {httpGet: {port: web}, timeoutSeconds: 0}, container.startupProbe.grpc.port: 1"),
    ("Pod", "container.env: [{name: a.b c, value: ''}, {name: B, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}]"),
    ("Pod", "spec.hostNetwork: true, container.ports: [{containerPort: 80}]"),
    ("Pod", "spec.tolerations: [{operator: Exists}], spec.automountServiceAccountToken: false"),
    ("Pod", "spec.initContainers: [{name: i, image: i, restartPolicy: Always, readinessProbe: {grpc: {port: 1}}}]"),
    ("Pod", _VOLUME % "hostPath: {path: /}"),
    ("Pod", "spec.serviceAccountName: default, " + _VOLUME % "projected: {sources: [{serviceAccountToken: {path: t}}]}"),
    ("Pod", "metadata.labels: {a: b}, " + _POD_TERM % "{topologyKey: z, labelSelector: {}, matchLabelKeys: [a]}"),
    ("Pod", _MOUNT % "subPath: ..a/b.., readOnly: false"),
    ("StatefulSet", "spec.updateStrategy.type: RollingUpdate, spec.replicas: 0, spec.ordinals: {}"),
    ("StatefulSet", f"spec.volumeClaimTemplates: [{{metadata: {{name: d}}, spec: {CLAIM_SPEC}}}]"),
    ("StatefulSet", f"spec.volumeClaimTemplates: [{{metadata: {{name: d}}, spec: {CLAIM_SPEC}}}], spec.template.spec.volumes: [{{name: d, persistentVolumeClaim: {{}}}}]"),
    ("StatefulSet", "spec.template.spec.serviceAccount: old, spec.template.metadata.creationTimestamp: null"),
    ("CronJob", "spec.schedule: '5/15 ? 30 feb,MAR sun-2', spec.timeZone: America/Port-au-Prince"),
    ("Job", _INDEXED + ", spec.backoffLimitPerIndex: 1, spec.successPolicy.rules: [{succeededIndexes: '0,2-10'}]"),
    ("Job", "spec.podFailurePolicy.rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]"),
    ("Service", "spec: {clusterIP: None}"),
    ("Service", "spec.sessionAffinity: ClientIP, spec.type: LoadBalancer, spec.publishNotReadyAddresses: false"),
    ("Service", "spec: {type: ExternalName, externalName: example.com.}"),
    ("PersistentVolumeClaim", "spec.storageClassName: ''"),
    ("Secret", "data: {a: \"YQ==\\n\", b: Yg==}, stringData: {b: é}"),
    ("ConfigMap", f"data: {{a: {'x' * 2**20}}}"),
    ("LeaderWorkerSet", "rolling.maxSurge: 50%, group.size: 5, group.subGroupPolicy.subGroupSize: 2"),
    ("LeaderWorkerSet", "group.persistentVolumeClaimRetentionPolicy.whenScaled: Delete, spec.networkConfig: {}"),
]
# fmt: on

_names = count()


def short(value):
    return str(value)[:60]


class SharedValidationTests:
    """Needs a fixture `client`."""

    @pytest.mark.parametrize(
        ("kind", "changes", "message"),
        [(k, *case) for k, cases in REFUSED.items() for case in cases],
        ids=short,
    )
    async def test_refused(self, client, kind, changes, message):
        with pytest.raises((Invalid, BadRequest)) as refusal:
            await client.create(RESOURCES[kind], make(kind, changes), DRY)
        assert message in refusal.value.message

    @pytest.mark.parametrize(("kind", "changes"), ACCEPTED, ids=short)
    async def test_accepted(self, client, kind, changes):
        assert (await client.create(RESOURCES[kind], make(kind, changes), DRY))["kind"] == kind

    @pytest.mark.parametrize(("kind", "at_first", "changes", "message"), UPDATES, ids=short)
    async def test_update(self, client, kind, at_first, changes, message):
        resource = RESOURCES[kind]
        old = await client.create(
            resource, with_metadata(make(kind, at_first), name=f"updated-{next(_names)}")
        )
        if message is None:
            assert await client.update(resource, changed(old, changes)) != old
            return
        with pytest.raises(Invalid) as refusal:
            await client.update(resource, changed(old, changes))
        assert message in refusal.value.message
        assert await client.get(resource, key_of(old)) == old
