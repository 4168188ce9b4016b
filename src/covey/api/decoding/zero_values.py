"""Which fields of Kubernetes' Go types are pointers or `omitempty`. The JSON schemas do not say."""


def _fields(**by_type: str) -> frozenset[tuple[str, str]]:
    return frozenset((owner, name) for owner, names in by_type.items() for name in names.split())


#: Numbers and booleans that vanish when zero. The others are pointers, where zero differs from unset.
#: `readOnly` also vanishes from every volume source but those in ZERO_KEPT.
ZERO_DROPPED = _fields(
    ObjectMeta="generation",
    NodeSpec="unschedulable",
    PodSpec="hostIPC hostNetwork hostPID",
    Container="stdin stdinOnce tty",
    EphemeralContainer="stdin stdinOnce tty",
    ContainerPort="hostPort",
    Probe="failureThreshold initialDelaySeconds periodSeconds successThreshold timeoutSeconds",
    PodStatus="observedGeneration",
    PodCondition="observedGeneration",
    ContainerStateTerminated="signal",
    ServiceSpec="healthCheckNodePort publishNotReadyAddresses",
    ServicePort="nodePort",
    Condition="observedGeneration",
    Event="count",
    StatefulSetSpec="minReadySeconds",
    StatefulSetStatus="currentReplicas observedGeneration readyReplicas updatedReplicas",
    DeploymentSpec="minReadySeconds paused",
    DeploymentStatus=(
        "availableReplicas observedGeneration readyReplicas replicas unavailableReplicas updatedReplicas"
    ),
    ReplicaSetSpec="minReadySeconds",
    ReplicaSetStatus="availableReplicas fullyLabeledReplicas observedGeneration readyReplicas",
    DaemonSetSpec="minReadySeconds",
    JobStatus="active failed succeeded",
    PodDisruptionBudgetStatus="observedGeneration",
    CustomResourceDefinitionSpec="preserveUnknownFields",
    CustomResourceDefinitionVersion="deprecated",
    CustomResourceColumnDefinition="priority",
    JSONSchemaProps="exclusiveMaximum exclusiveMinimum nullable uniqueItems",
)

#: Pointers among the strings (and `readOnly` flags), where empty differs from unset.
ZERO_KEPT = _fields(
    PersistentVolumeClaimSpec="storageClassName volumeAttributesClassName volumeMode",
    TypedLocalObjectReference="apiGroup",
    TypedObjectReference="apiGroup namespace",
    PodSpec="preemptionPolicy runtimeClassName",
    Container="restartPolicy",
    CronJobSpec="timeZone",
    PodDNSConfigOption="value",
    ServiceSpec="internalTrafficPolicy ipFamilyPolicy trafficDistribution",
    Endpoint="hostname nodeName zone",
    LeaseSpec="holderIdentity",
    CSIVolumeSource="readOnly",
    AzureDiskVolumeSource="readOnly",
)

#: Optional fields that read back even when unset. So do required ones, and a kind's `metadata`,
#: `spec` and `status`.
ALWAYS_PRESENT = _fields(
    PodTemplateSpec="metadata spec",
    Container="resources",
    EphemeralContainer="resources",
    ResourceFieldSelector="divisor",
    GRPCAction="service",
    HostPathVolumeSource="type",
    PersistentVolumeClaimSpec="resources",
    PersistentVolumeClaimTemplate="metadata",
    ServiceStatus="loadBalancer",
    Event="reportingComponent reportingInstance source",
    Endpoint="conditions",
    StatefulSetSpec="serviceName updateStrategy",
    StatefulSetOrdinals="start",
    StatefulSetStatus="availableReplicas",
    DeploymentSpec="strategy",
    ReplicaSetSpec="template",
    DaemonSetSpec="updateStrategy",
    JobTemplateSpec="metadata spec",
)

#: Required by the schema, yet absent when unset, so that validation can say that they are missing.
NEVER_FILLED = _fields(
    StatefulSetSpec="selector",
    DeploymentSpec="selector",
    ReplicaSetSpec="selector",
    DaemonSetSpec="selector",
    Condition="lastTransitionTime",
)
