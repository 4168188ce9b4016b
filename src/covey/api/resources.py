"""The list of built-in kinds, which drives routes and discovery. Their rules are in `covey.api.kinds`."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from covey.api.objects import Obj


@dataclass(frozen=True)
class Resource:
    """One served version of a kind. Group, version and plural identify it."""

    group: str
    version: str
    kind: str = field(compare=False)
    plural: str
    namespaced: bool = field(default=True, compare=False)
    short_names: tuple[str, ...] = field(default=(), compare=False)
    categories: tuple[str, ...] = field(default=(), compare=False)
    subresources: tuple[str, ...] = field(default=(), compare=False)
    #: Field selectors beyond metadata.name and metadata.namespace.
    selectable: tuple[str, ...] = field(default=(), compare=False)
    #: False where covey stores the kind and does nothing with it.
    acted_on: bool = field(default=True, compare=False)
    #: For a custom resource, its entry in the CustomResourceDefinition's `spec.versions`.
    custom: Obj | None = field(default=None, compare=False, repr=False)
    #: For a custom resource, its definition's `spec.names`.
    names: Obj = field(default_factory=dict, compare=False, repr=False)
    #: For a custom resource that covey did not install, its CustomResourceDefinition.
    definition: Obj | None = field(default=None, compare=False, repr=False)
    #: Whether a built-in kind has `metadata.generation`. Custom resources always do.
    has_generation: bool = field(default=False, compare=False)
    #: Whether an update creates an object that does not exist, as upstream's AllowCreateOnUpdate.
    create_on_update: bool = field(default=False, compare=False)

    @cached_property
    def id(self) -> str:
        """The GroupResource, such as `statefulsets.apps`. It is the same for every version."""
        return f"{self.plural}.{self.group}" if self.group else self.plural

    @cached_property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    @cached_property
    def singular(self) -> str:
        return self.names.get("singular") or self.kind.lower()

    @cached_property
    def list_kind(self) -> str:
        return self.names.get("listKind") or f"{self.kind}List"

    def path(self, namespace: str = "", name: str = "", subresource: str = "") -> str:
        """The URL path, not yet quoted."""
        root = f"/apis/{self.api_version}" if self.group else f"/api/{self.version}"
        scope = f"namespaces/{namespace}" if namespace and self.namespaced else ""
        return "/".join(part for part in (root, scope, self.plural, name, subresource) if part)


BUILT_IN: list[Resource] = []


def _built_in(
    api_version: str,
    kind: str,
    plural: str,
    short: str = "",
    sub: str = "",
    select: str = "",
    *,
    namespaced: bool = True,
    in_all: bool = False,
    acted_on: bool = True,
    generation: bool = False,
    create_on_update: bool = False,
) -> Resource:
    """Adds a kind to BUILT_IN.

    `short`, `sub` and `select` are its short names, subresources and selectable fields, separated by spaces.
    `in_all` puts it in `kubectl get all`.
    """
    group, _, version = api_version.rpartition("/")
    resource = Resource(
        group,
        version,
        kind,
        plural,
        namespaced,
        short_names=tuple(short.split()),
        categories=("all",) if in_all else (),
        subresources=tuple(sub.split()),
        selectable=tuple(select.split()),
        acted_on=acted_on,
        has_generation=generation,
        create_on_update=create_on_update,
    )
    BUILT_IN.append(resource)
    return resource


RBAC_GROUP = "rbac.authorization.k8s.io"
_RBAC = f"{RBAC_GROUP}/v1"
_FLOW_CONTROL = "flowcontrol.apiserver.k8s.io/v1"
_POD_SUBRESOURCES = "status resize ephemeralcontainers binding eviction log exec attach portforward proxy"
_POD_FIELDS = (
    "spec.nodeName spec.restartPolicy spec.schedulerName spec.serviceAccountName spec.hostNetwork "
    "status.phase status.podIP status.nominatedNodeName"
)
_EVENT_FIELDS = "reason type source reportingComponent " + " ".join(
    f"involvedObject.{name}"
    for name in ("kind", "namespace", "name", "uid", "apiVersion", "resourceVersion", "fieldPath")
)

NAMESPACES = _built_in(
    "v1", "Namespace", "namespaces", "ns", "status finalize", "status.phase", namespaced=False
)
NODES = _built_in("v1", "Node", "nodes", "no", "status", "spec.unschedulable", namespaced=False)
PODS = _built_in("v1", "Pod", "pods", "po", _POD_SUBRESOURCES, _POD_FIELDS, in_all=True, generation=True)
SERVICES = _built_in(
    "v1",
    "Service",
    "services",
    "svc",
    "status proxy",
    "spec.clusterIP spec.type",
    in_all=True,
    create_on_update=True,
)
ENDPOINTS = _built_in("v1", "Endpoints", "endpoints", "ep", create_on_update=True)
CONFIG_MAPS = _built_in("v1", "ConfigMap", "configmaps", "cm")
SECRETS = _built_in("v1", "Secret", "secrets", select="type")
SERVICE_ACCOUNTS = _built_in("v1", "ServiceAccount", "serviceaccounts", "sa", "token")
EVENTS = _built_in("v1", "Event", "events", "ev", select=_EVENT_FIELDS, create_on_update=True)
PVCS = _built_in("v1", "PersistentVolumeClaim", "persistentvolumeclaims", "pvc", "status")
PVS = _built_in("v1", "PersistentVolume", "persistentvolumes", "pv", "status", namespaced=False)
STORAGE_CLASSES = _built_in("storage.k8s.io/v1", "StorageClass", "storageclasses", "sc", namespaced=False)
STATEFUL_SETS = _built_in(
    "apps/v1", "StatefulSet", "statefulsets", "sts", "status scale", in_all=True, generation=True
)
DEPLOYMENTS = _built_in(
    "apps/v1", "Deployment", "deployments", "deploy", "status scale", in_all=True, generation=True
)
REPLICA_SETS = _built_in(
    "apps/v1", "ReplicaSet", "replicasets", "rs", "status scale", in_all=True, generation=True
)
CONTROLLER_REVISIONS = _built_in("apps/v1", "ControllerRevision", "controllerrevisions")
JOBS = _built_in("batch/v1", "Job", "jobs", "", "status", "status.successful", in_all=True, generation=True)
DAEMON_SETS = _built_in("apps/v1", "DaemonSet", "daemonsets", "ds", "status", in_all=True, generation=True)
CRON_JOBS = _built_in("batch/v1", "CronJob", "cronjobs", "cj", "status", in_all=True, generation=True)
PDBS = _built_in("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", "pdb", "status", generation=True)
ENDPOINT_SLICES = _built_in("discovery.k8s.io/v1", "EndpointSlice", "endpointslices", generation=True)
NETWORK_POLICIES = _built_in(
    "networking.k8s.io/v1", "NetworkPolicy", "networkpolicies", "netpol", generation=True
)
LEASES = _built_in("coordination.k8s.io/v1", "Lease", "leases", create_on_update=True)
ROLES = _built_in(_RBAC, "Role", "roles", create_on_update=True)
ROLE_BINDINGS = _built_in(_RBAC, "RoleBinding", "rolebindings", create_on_update=True)
CLUSTER_ROLES = _built_in(_RBAC, "ClusterRole", "clusterroles", namespaced=False, create_on_update=True)
CLUSTER_ROLE_BINDINGS = _built_in(
    _RBAC, "ClusterRoleBinding", "clusterrolebindings", namespaced=False, create_on_update=True
)
CRDS = _built_in(
    "apiextensions.k8s.io/v1",
    "CustomResourceDefinition",
    "customresourcedefinitions",
    "crd crds",
    "status",
    namespaced=False,
    generation=True,
)
API_SERVICES = _built_in(
    "apiregistration.k8s.io/v1", "APIService", "apiservices", "", "status", namespaced=False
)
_admission = partial(_built_in, "admissionregistration.k8s.io/v1", namespaced=False, generation=True)
MUTATING_WEBHOOKS = _admission("MutatingWebhookConfiguration", "mutatingwebhookconfigurations")
VALIDATING_WEBHOOKS = _admission("ValidatingWebhookConfiguration", "validatingwebhookconfigurations")
ADMISSION_POLICIES = _admission("ValidatingAdmissionPolicy", "validatingadmissionpolicies", sub="status")
ADMISSION_POLICY_BINDINGS = _admission(
    "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings"
)

# covey stores and serves these kinds, but no controller acts on them.
_stored = partial(_built_in, acted_on=False)
_stored("v1", "LimitRange", "limitranges", "limits", create_on_update=True)
_stored("v1", "ResourceQuota", "resourcequotas", "quota", "status")
_stored("v1", "ReplicationController", "replicationcontrollers", "rc", "status", in_all=True, generation=True)
_stored("v1", "PodTemplate", "podtemplates", generation=True)
HPAS = _stored(
    "autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers", "hpa", "status", in_all=True
)
_stored("networking.k8s.io/v1", "Ingress", "ingresses", "ing", "status", generation=True)
_stored("networking.k8s.io/v1", "IngressClass", "ingressclasses", namespaced=False, generation=True)
_stored("node.k8s.io/v1", "RuntimeClass", "runtimeclasses", namespaced=False)
_stored("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", "pc", namespaced=False, generation=True)
_stored("storage.k8s.io/v1", "CSIDriver", "csidrivers", namespaced=False)
_stored("storage.k8s.io/v1", "VolumeAttributesClass", "volumeattributesclasses", "vac", namespaced=False)
_stored("resource.k8s.io/v1", "DeviceClass", "deviceclasses", namespaced=False, generation=True)
_stored("resource.k8s.io/v1", "ResourceClaim", "resourceclaims", "", "status")
_stored("resource.k8s.io/v1", "ResourceClaimTemplate", "resourceclaimtemplates")
_stored("resource.k8s.io/v1", "ResourceSlice", "resourceslices", namespaced=False, generation=True)
_stored(
    "certificates.k8s.io/v1",
    "CertificateSigningRequest",
    "certificatesigningrequests",
    "csr",
    "status",
    "spec.signerName",
    namespaced=False,
)
_stored("networking.k8s.io/v1", "IPAddress", "ipaddresses", "ip", namespaced=False)
_stored("networking.k8s.io/v1", "ServiceCIDR", "servicecidrs", "", "status", namespaced=False)
_stored("storage.k8s.io/v1", "CSINode", "csinodes", namespaced=False)
_stored("storage.k8s.io/v1", "CSIStorageCapacity", "csistoragecapacities")
_stored("storage.k8s.io/v1", "VolumeAttachment", "volumeattachments", "", "status", namespaced=False)
_stored(_FLOW_CONTROL, "FlowSchema", "flowschemas", "", "status", namespaced=False, generation=True)
_stored(
    _FLOW_CONTROL,
    "PriorityLevelConfiguration",
    "prioritylevelconfigurations",
    "",
    "status",
    namespaced=False,
    generation=True,
)

HPAS_V1 = replace(HPAS, version="v1")

# Served through pre-installed CustomResourceDefinitions; these constants carry no schema.
LEADER_WORKER_SETS = Resource(
    "leaderworkerset.x-k8s.io",
    "v1",
    "LeaderWorkerSet",
    "leaderworkersets",
    short_names=("lws",),
    subresources=("status", "scale"),
)
DISAGGREGATED_SETS = Resource(
    "disaggregatedset.x-k8s.io", "v1", "DisaggregatedSet", "disaggregatedsets", subresources=("status",)
)
ROLE_SCALERS = Resource(
    DISAGGREGATED_SETS.group,
    "v1",
    "DisaggregatedSetRoleScaler",
    "disaggregatedsetrolescalers",
    short_names=("dsrs",),
    subresources=("status", "scale"),
)
FAULTS = Resource("covey.internal", "v1", "Fault", "faults", namespaced=False, subresources=("status",))
#: The kinds of kubernetes-sigs/lws, which exist on real Kubernetes too.
LWS_KINDS = (LEADER_WORKER_SETS, DISAGGREGATED_SETS, ROLE_SCALERS)
PREINSTALLED_IDS = frozenset(resource.id for resource in (*LWS_KINDS, FAULTS))
