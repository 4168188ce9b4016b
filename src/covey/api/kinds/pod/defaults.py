"""Kubernetes 1.34's defaults, by type. Each function fills in a freshly decoded value, in place."""

import math
from base64 import b64encode
from collections.abc import Callable
from typing import Any

from covey.api.kinds.horizontalpodautoscaler.conversion import cpu_metric
from covey.api.objects import Obj, clone
from covey.api.quantities import canonical_quantity, parse_quantity

_RBAC_GROUP = "rbac.authorization.k8s.io"
_FILE_MODE = 0o644


def _fill(**defaults: Any) -> Callable[[Obj], None]:
    flat = not any(isinstance(value, dict | list) for value in defaults.values())

    def fill(value: Obj) -> None:
        for key, default in (defaults if flat else clone(defaults)).items():
            if key not in value:
                value[key] = default

    return fill


def _pull_policy(image: str) -> str:
    name, _, digest = image.partition("@")
    tag = name.rpartition("/")[2].partition(":")[2]
    return "Always" if tag == "latest" or (image and not tag and not digest) else "IfNotPresent"


def _container(container: Obj) -> None:
    if "imagePullPolicy" not in container:
        container["imagePullPolicy"] = _pull_policy(container.get("image", ""))
    container.setdefault("terminationMessagePath", "/dev/termination-log")
    container.setdefault("terminationMessagePolicy", "File")


def _resources(resources: Obj) -> None:
    """Nothing finer than a thousandth is kept."""
    for amounts in (resources.get("limits", {}), resources.get("requests", {})):
        for name, amount in amounts.items():
            if amount.endswith(("u", "n")):
                amounts[name] = canonical_quantity(f"{math.ceil(parse_quantity(amount) * 1000)}m")


def _volume(volume: Obj) -> None:
    if len(volume) == 1:
        volume["emptyDir"] = {}


_pod_spec_constants = _fill(
    restartPolicy="Always",
    dnsPolicy="ClusterFirst",
    terminationGracePeriodSeconds=30,
    schedulerName="default-scheduler",
)


def _pod_spec(spec: Obj) -> None:
    _pod_spec_constants(spec)
    spec.setdefault("securityContext", {})
    if account := spec.get("serviceAccountName") or spec.get("serviceAccount"):
        spec["serviceAccountName"] = spec["serviceAccount"] = account


def _pod(pod: Obj) -> None:
    """What pods get and their templates do not."""
    spec = pod["spec"]
    spec.setdefault("enableServiceLinks", True)
    if spec["terminationGracePeriodSeconds"] < 0:
        spec["terminationGracePeriodSeconds"] = 1
    for container in (*spec["containers"], *spec.get("initContainers", ())):
        resources = container["resources"]
        if "limits" in resources:
            resources["requests"] = resources["limits"] | resources.get("requests", {})
        for port in container.get("ports", ()) if "hostNetwork" in spec else ():
            port.setdefault("hostPort", port["containerPort"])


def _service_port(port: Obj) -> None:
    port.setdefault("protocol", "TCP")
    port["targetPort"] = port.get("targetPort") or port["port"]


def _service_spec(spec: Obj) -> None:
    kind = spec.setdefault("type", "ClusterIP")
    if spec.setdefault("sessionAffinity", "None") == "ClientIP":
        client_ip = spec.setdefault("sessionAffinityConfig", {}).setdefault("clientIP", {})
        client_ip.setdefault("timeoutSeconds", 10800)
    else:
        spec.pop("sessionAffinityConfig", None)
    if kind in ("NodePort", "LoadBalancer") or (kind == "ClusterIP" and "externalIPs" in spec):
        spec.setdefault("externalTrafficPolicy", "Cluster")
    if kind == "LoadBalancer":
        spec.setdefault("allocateLoadBalancerNodePorts", True)
    if kind == "ExternalName":
        spec.pop("internalTrafficPolicy", None)
    else:
        spec.setdefault("internalTrafficPolicy", "Cluster")


def _secret(secret: Obj) -> None:
    secret.setdefault("type", "Opaque")
    for key, text in secret.pop("stringData", {}).items():
        secret.setdefault("data", {})[key] = b64encode(text.encode()).decode()


def _namespace(namespace: Obj) -> None:
    meta = namespace["metadata"]
    if "name" in meta:
        meta.setdefault("labels", {})["kubernetes.io/metadata.name"] = meta["name"]


def _node_status(status: Obj) -> None:
    if "capacity" in status:
        status.setdefault("allocatable", dict(status["capacity"]))


def _stateful_set_spec(spec: Obj) -> None:
    _fill(replicas=1, podManagementPolicy="OrderedReady", revisionHistoryLimit=10)(spec)
    retention = spec.setdefault("persistentVolumeClaimRetentionPolicy", {})
    _fill(whenDeleted="Retain", whenScaled="Retain")(retention)
    strategy = spec["updateStrategy"]
    if "type" not in strategy:
        _fill(type="RollingUpdate", rollingUpdate={})(strategy)
    if strategy["type"] == "RollingUpdate" and "rollingUpdate" in strategy:
        strategy["rollingUpdate"].setdefault("partition", 0)
    for claim in spec.get("volumeClaimTemplates", ()):
        claim.update(apiVersion="v1", kind="PersistentVolumeClaim")


def _rolling(**limits: int | str) -> Callable[[Obj], None]:
    def fill(strategy: Obj) -> None:
        if strategy.setdefault("type", "RollingUpdate") == "RollingUpdate":
            _fill(**limits)(strategy.setdefault("rollingUpdate", {}))

    return fill


def _job(job: Obj) -> None:
    """On the Job, because the template in a CronJob gets none of these."""
    spec = job["spec"]
    if "parallelism" not in spec:
        _fill(completions=1, parallelism=1)(spec)
    _fill(
        backoffLimit=2**31 - 1 if "backoffLimitPerIndex" in spec else 6,
        podReplacementPolicy="Failed" if "podFailurePolicy" in spec else "TerminatingOrFailed",
        completionMode="NonIndexed",
        suspend=False,
        manualSelector=False,
    )(spec)


def _condition_pattern(pattern: Obj) -> None:
    pattern["status"] = pattern["status"] or "True"


def _subject(subject: Obj) -> None:
    if subject["kind"] in ("User", "Group"):
        subject.setdefault("apiGroup", _RBAC_GROUP)


def _role_ref(reference: Obj) -> None:
    reference["apiGroup"] = reference["apiGroup"] or _RBAC_GROUP


def _network_policy_spec(spec: Obj) -> None:
    spec.setdefault("podSelector", {})
    spec.setdefault("policyTypes", ["Ingress", "Egress"] if "egress" in spec else ["Ingress"])


def _autoscaler_spec(spec: Obj) -> None:
    _fill(minReplicas=1, metrics=[cpu_metric()])(spec)


def _definition_spec(spec: Obj) -> None:
    names = spec["names"]
    if names["kind"]:
        _fill(singular=names["kind"].lower(), listKind=f"{names['kind']}List")(names)
    spec.setdefault("conversion", {"strategy": "None"})


#: By the type's name in the schemas, less `io.k8s.`.
DEFAULTS: dict[str, Callable[[Obj], None]] = {
    "api.core.v1.Pod": _pod,
    "api.core.v1.PodSpec": _pod_spec,
    "api.core.v1.Container": _container,
    "api.core.v1.ContainerPort": _fill(protocol="TCP"),
    "api.core.v1.Probe": _fill(timeoutSeconds=1, periodSeconds=10, successThreshold=1, failureThreshold=3),
    "api.core.v1.HTTPGetAction": _fill(path="/", scheme="HTTP"),
    "api.core.v1.ObjectFieldSelector": _fill(apiVersion="v1"),
    "api.core.v1.ResourceRequirements": _resources,
    "api.core.v1.Volume": _volume,
    "api.core.v1.ConfigMapVolumeSource": _fill(defaultMode=_FILE_MODE),
    "api.core.v1.SecretVolumeSource": _fill(defaultMode=_FILE_MODE),
    "api.core.v1.DownwardAPIVolumeSource": _fill(defaultMode=_FILE_MODE),
    "api.core.v1.ProjectedVolumeSource": _fill(defaultMode=_FILE_MODE),
    "api.core.v1.ServiceAccountTokenProjection": _fill(expirationSeconds=3600),
    "api.core.v1.ServiceSpec": _service_spec,
    "api.core.v1.ServicePort": _service_port,
    "api.core.v1.EndpointPort": _fill(protocol="TCP"),
    "api.core.v1.Secret": _secret,
    "api.core.v1.Namespace": _namespace,
    "api.core.v1.NamespaceStatus": _fill(phase="Active"),
    "api.core.v1.NodeStatus": _node_status,
    "api.core.v1.PersistentVolumeClaimSpec": _fill(volumeMode="Filesystem"),
    "api.core.v1.PersistentVolumeClaimStatus": _fill(phase="Pending"),
    "api.core.v1.PersistentVolumeSpec": _fill(
        persistentVolumeReclaimPolicy="Retain", volumeMode="Filesystem"
    ),
    "api.core.v1.ReplicationControllerSpec": _fill(replicas=1),
    "api.apps.v1.StatefulSetSpec": _stateful_set_spec,
    "api.apps.v1.DeploymentSpec": _fill(replicas=1, revisionHistoryLimit=10, progressDeadlineSeconds=600),
    "api.apps.v1.DeploymentStrategy": _rolling(maxUnavailable="25%", maxSurge="25%"),
    "api.apps.v1.ReplicaSetSpec": _fill(replicas=1),
    "api.apps.v1.DaemonSetSpec": _fill(revisionHistoryLimit=10),
    "api.apps.v1.DaemonSetUpdateStrategy": _rolling(maxUnavailable=1, maxSurge=0),
    "api.batch.v1.Job": _job,
    "api.batch.v1.PodFailurePolicyOnPodConditionsPattern": _condition_pattern,
    "api.batch.v1.CronJobSpec": _fill(
        concurrencyPolicy="Allow", suspend=False, successfulJobsHistoryLimit=3, failedJobsHistoryLimit=1
    ),
    "api.autoscaling.v1.HorizontalPodAutoscalerSpec": _fill(minReplicas=1),
    "api.autoscaling.v2.HorizontalPodAutoscalerSpec": _autoscaler_spec,
    "api.discovery.v1.EndpointPort": _fill(name="", protocol="TCP"),
    "api.networking.v1.NetworkPolicySpec": _network_policy_spec,
    "api.networking.v1.NetworkPolicyPort": _fill(protocol="TCP"),
    "api.rbac.v1.Subject": _subject,
    "api.rbac.v1.RoleRef": _role_ref,
    "api.scheduling.v1.PriorityClass": _fill(preemptionPolicy="PreemptLowerPriority"),
    "api.storage.v1.StorageClass": _fill(reclaimPolicy="Delete", volumeBindingMode="Immediate"),
    "apiextensions-apiserver.pkg.apis.apiextensions.v1.CustomResourceDefinitionSpec": _definition_spec,
}
