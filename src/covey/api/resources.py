"""The resource table, which drives routes, discovery, selectors and columns."""

from dataclasses import dataclass, field, replace
from functools import cached_property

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

    @cached_property
    def id(self) -> str:
        """`statefulsets.apps`: the same for every version."""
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
) -> Resource:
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
    )
    BUILT_IN.append(resource)
    return resource


_RBAC = "rbac.authorization.k8s.io/v1"
_ADMISSION = "admissionregistration.k8s.io/v1"
_FLOW_CONTROL = "flowcontrol.apiserver.k8s.io/v1"
_POD_SUBRESOURCES = "status binding eviction log exec attach portforward"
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
PODS = _built_in("v1", "Pod", "pods", "po", _POD_SUBRESOURCES, _POD_FIELDS, in_all=True)
SERVICES = _built_in("v1", "Service", "services", "svc", "status", "spec.clusterIP spec.type", in_all=True)
ENDPOINTS = _built_in("v1", "Endpoints", "endpoints", "ep")
CONFIG_MAPS = _built_in("v1", "ConfigMap", "configmaps", "cm")
SECRETS = _built_in("v1", "Secret", "secrets", select="type")
SERVICE_ACCOUNTS = _built_in("v1", "ServiceAccount", "serviceaccounts", "sa", "token")
EVENTS = _built_in("v1", "Event", "events", "ev", select=_EVENT_FIELDS)
PVCS = _built_in("v1", "PersistentVolumeClaim", "persistentvolumeclaims", "pvc", "status")
STATEFUL_SETS = _built_in("apps/v1", "StatefulSet", "statefulsets", "sts", "status scale", in_all=True)
DEPLOYMENTS = _built_in("apps/v1", "Deployment", "deployments", "deploy", "status scale", in_all=True)
REPLICA_SETS = _built_in("apps/v1", "ReplicaSet", "replicasets", "rs", "status scale", in_all=True)
REVISIONS = _built_in("apps/v1", "ControllerRevision", "controllerrevisions")
JOBS = _built_in("batch/v1", "Job", "jobs", "", "status", "status.successful", in_all=True)
PDBS = _built_in("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", "pdb", "status")
ENDPOINT_SLICES = _built_in("discovery.k8s.io/v1", "EndpointSlice", "endpointslices")
LEASES = _built_in("coordination.k8s.io/v1", "Lease", "leases")
ROLES = _built_in(_RBAC, "Role", "roles")
ROLE_BINDINGS = _built_in(_RBAC, "RoleBinding", "rolebindings")
CLUSTER_ROLES = _built_in(_RBAC, "ClusterRole", "clusterroles", namespaced=False)
CLUSTER_ROLE_BINDINGS = _built_in(_RBAC, "ClusterRoleBinding", "clusterrolebindings", namespaced=False)
CRDS = _built_in(
    "apiextensions.k8s.io/v1",
    "CustomResourceDefinition",
    "customresourcedefinitions",
    "crd crds",
    "status",
    namespaced=False,
)

for _api_version, _kind, _plural, _short, _sub, _namespaced in (
    ("v1", "PersistentVolume", "persistentvolumes", "pv", "status", False),
    ("v1", "LimitRange", "limitranges", "limits", "", True),
    ("v1", "ResourceQuota", "resourcequotas", "quota", "status", True),
    ("v1", "ReplicationController", "replicationcontrollers", "rc", "status", True),
    ("v1", "PodTemplate", "podtemplates", "", "", True),
    ("apps/v1", "DaemonSet", "daemonsets", "ds", "status", True),
    ("batch/v1", "CronJob", "cronjobs", "cj", "status", True),
    ("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers", "hpa", "status", True),
    ("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies", "netpol", "", True),
    ("networking.k8s.io/v1", "Ingress", "ingresses", "ing", "status", True),
    ("networking.k8s.io/v1", "IngressClass", "ingressclasses", "", "", False),
    ("node.k8s.io/v1", "RuntimeClass", "runtimeclasses", "", "", False),
    ("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", "pc", "", False),
    ("storage.k8s.io/v1", "StorageClass", "storageclasses", "sc", "", False),
    ("storage.k8s.io/v1", "CSIDriver", "csidrivers", "", "", False),
    ("storage.k8s.io/v1", "VolumeAttributesClass", "volumeattributesclasses", "vac", "", False),
    ("resource.k8s.io/v1", "DeviceClass", "deviceclasses", "", "", False),
    ("resource.k8s.io/v1", "ResourceClaim", "resourceclaims", "", "status", True),
    ("resource.k8s.io/v1", "ResourceClaimTemplate", "resourceclaimtemplates", "", "", True),
    ("apiregistration.k8s.io/v1", "APIService", "apiservices", "", "status", False),
    (_FLOW_CONTROL, "FlowSchema", "flowschemas", "", "status", False),
    (_FLOW_CONTROL, "PriorityLevelConfiguration", "prioritylevelconfigurations", "", "status", False),
    (_ADMISSION, "ValidatingAdmissionPolicy", "validatingadmissionpolicies", "", "status", False),
    (_ADMISSION, "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings", "", "", False),
    *(
        (_ADMISSION, _name, f"{_name.lower()}s", "", "", False)
        for _name in ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
    ),
):
    _in_all = _kind in ("ReplicationController", "DaemonSet", "CronJob", "HorizontalPodAutoscaler")
    _built_in(
        _api_version, _kind, _plural, _short, _sub, namespaced=_namespaced, in_all=_in_all, acted_on=False
    )

OLDER_AUTOSCALERS = next(replace(r, version="v1") for r in BUILT_IN if r.kind == "HorizontalPodAutoscaler")

# Served through pre-installed CustomResourceDefinitions; these values only address them.
LEADER_WORKER_SETS = Resource(
    "leaderworkerset.x-k8s.io",
    "v1",
    "LeaderWorkerSet",
    "leaderworkersets",
    short_names=("lws",),
    subresources=("status", "scale"),
)
FAULTS = Resource("covey.internal", "v1", "Fault", "faults", namespaced=False, subresources=("status",))
