"""Warnings for what covey accepts and does not act on. docs/manifests.md lists the same."""

from collections.abc import Callable
from typing import Any, NamedTuple

from covey.api.objects import Obj, annotations_of, labels_of
from covey.api.validation.report import Report, items_with_paths
from covey.api.well_known import AFFINITY, AFFINITY_MIN_ENDPOINTS, BURST, BURST_ALPHA, PROXY_NAME


class _Rule(NamedTuple):
    message: str = "covey does not act on this field"
    applies: Callable[[Any], object] = bool


def _unless(*harmless: Any) -> Callable[[Any], bool]:
    return lambda value: value not in harmless


_IGNORED = _Rule()
_POD = {
    "hostNetwork": _Rule("covey gives every pod a network of its own"),
    **dict.fromkeys(("hostPID", "hostIPC"), _Rule("covey shares no namespace with the host")),
    **dict.fromkeys(("runtimeClassName", "resourceClaims"), _IGNORED),
    **dict.fromkeys(("hostnameOverride", "overhead"), _IGNORED),
    "hostUsers": _Rule(applies=_unless(True)),
    **dict.fromkeys(("priorityClassName", "priority"), _Rule("covey has no priorities and preempts no pod")),
    "os": _Rule("covey runs only Linux", _unless({"name": "linux"})),
    "schedulerName": _Rule(
        "covey's scheduler leaves these pods to one of that name", _unless("default-scheduler")
    ),
}
_SECURITY = {
    **dict.fromkeys(("seLinuxOptions", "seLinuxChangePolicy", "windowsOptions"), _IGNORED),
    "seccompProfile": _Rule(
        "covey has no Localhost profiles", lambda profile: profile["type"] == "Localhost"
    ),
    "appArmorProfile": _Rule("covey does not enforce this", lambda profile: profile["type"] != "Unconfined"),
    "privileged": _Rule("covey grants every capability, but no device or setting of the host"),
    "capabilities": _Rule(
        "a name that starts with CAP_ has no effect, as under containerd",
        lambda changes: any(name.upper().startswith("CAP_") for names in changes.values() for name in names),
    ),
    "procMount": _Rule(applies=_unless("Default")),
}
_CONTAINER = dict.fromkeys(("volumeDevices", "restartPolicyRules"), _IGNORED)
_LIFECYCLE = {
    "stopSignal": _Rule("covey honours it, but Kubernetes 1.34 drops this field unless a feature gate is on"),
    **dict.fromkeys(
        ("postStart", "preStop"), _Rule("a tcpSocket hook always fails", lambda hook: "tcpSocket" in hook)
    ),
}
_PORT = {"hostPort": _Rule("covey opens no port on the host; use `covey forward` or a NodePort Service")}
_MOUNT = {
    "mountPropagation": _Rule(applies=_unless("None")),
    "recursiveReadOnly": _Rule(applies=_unless("Disabled")),
}
_EMPTY_DIR = {"medium": _Rule(applies=_unless("Memory"))}
_PROJECTION = dict.fromkeys(("clusterTrustBundle", "podCertificate"), _IGNORED)
_MOUNTABLE = (
    "name",
    "emptyDir",
    "configMap",
    "secret",
    "downwardAPI",
    "projected",
    "hostPath",
    "persistentVolumeClaim",
)
_DIRECTORY = "a claim is an empty directory in covey"
_CLAIM = {
    **dict.fromkeys(("dataSource", "dataSourceRef", "volumeAttributesClassName"), _Rule(_DIRECTORY)),
    "volumeMode": _Rule(_DIRECTORY, _unless("Filesystem")),
}
_SERVICE = {
    **dict.fromkeys(("externalIPs", "loadBalancerIP", "loadBalancerSourceRanges"), _IGNORED),
    "externalTrafficPolicy": _Rule(
        "covey sends outside traffic to endpoints on any node", _unless("Cluster")
    ),
    "loadBalancerClass": _Rule("covey gives no address to a load balancer of another class"),
}
_HEADLESS = dict.fromkeys(
    ("sessionAffinity", "trafficDistribution", "internalTrafficPolicy"),
    _Rule("ignored for headless services", _unless("None", "Cluster")),
)
_JOB = {
    "managedBy": _Rule("covey leaves this Job to that controller", _unless("kubernetes.io/job-controller"))
}
_TOPOLOGY_HINTS = ("service.kubernetes.io/topology-mode", "service.kubernetes.io/topology-aware-hints")
#: The annotations that covey reads, and from which kinds.
_ANNOTATIONS = {
    **dict.fromkeys((BURST, BURST_ALPHA), ("StatefulSet", "LeaderWorkerSet")),
    **dict.fromkeys((AFFINITY, AFFINITY_MIN_ENDPOINTS), ("Service",)),
}


def _warn(rules: dict[str, _Rule], parent: Obj, path: str, report: Report) -> None:
    for field, value in parent.items():
        if field in rules and rules[field].applies(value):
            report.warn(f"{path}.{field}", rules[field].message)


def warn_about_pod(spec: Obj, path: str, report: Report) -> None:
    _warn(_POD, spec, path, report)
    _warn(_SECURITY, spec["securityContext"], f"{path}.securityContext", report)
    for field in ("initContainers", "containers"):
        for container, container_path in items_with_paths(spec, field, path):
            warn_about_container(container, container_path, report)
            if "restartPolicy" in container and (field, container["restartPolicy"]) != (
                "initContainers",
                "Always",
            ):
                report.warn(
                    f"{container_path}.restartPolicy", "only Always on an init container has an effect"
                )
    for volume, volume_path in items_with_paths(spec, "volumes", path):
        _warn_about_volume(volume, volume_path, report)


def warn_about_container(container: Obj, path: str, report: Report) -> None:
    _warn(_CONTAINER, container, path, report)
    _warn(_SECURITY, container.get("securityContext", {}), f"{path}.securityContext", report)
    if limited := [
        name for name in container["resources"].get("limits", ()) if name.startswith("hugepages-")
    ]:
        report.warn(
            f"{path}.resources.limits", f"covey does not enforce limits on {', '.join(sorted(limited))}"
        )
    for port, port_path in items_with_paths(container, "ports", path):
        _warn(_PORT, port, port_path, report)
    for mount, mount_path in items_with_paths(container, "volumeMounts", path):
        _warn(_MOUNT, mount, mount_path, report)
    for index, variable in enumerate(container.get("env", ())):
        if "fileKeyRef" in variable.get("valueFrom", ()):
            report.warn(f"{path}.env[{index}].valueFrom.fileKeyRef", _IGNORED.message)
    _warn(_LIFECYCLE, container.get("lifecycle", {}), f"{path}.lifecycle", report)


def _warn_about_volume(volume: Obj, path: str, report: Report) -> None:
    for kind, source in volume.items():
        if kind == "emptyDir":
            _warn(_EMPTY_DIR, source, f"{path}.{kind}", report)
        elif kind == "projected":
            for projection, projection_path in items_with_paths(source, "sources", f"{path}.{kind}"):
                _warn(_PROJECTION, projection, projection_path, report)
        elif kind == "ephemeral":
            claim = source.get("volumeClaimTemplate", {}).get("spec", {})
            warn_about_claim(claim, f"{path}.{kind}.volumeClaimTemplate.spec", report)
        elif kind not in _MOUNTABLE:
            report.warn(f"{path}.{kind}", "covey cannot mount this type of volume, so the pod will not start")


def warn_about_claim(spec: Obj, path: str, report: Report) -> None:
    _warn(_CLAIM, spec, path, report)


def warn_about_job(spec: Obj, path: str, report: Report) -> None:
    _warn(_JOB, spec, path, report)


def warn_about_service(service: Obj, report: Report) -> None:
    spec = service["spec"]
    _warn(_SERVICE, spec, "spec", report)
    if spec.get("clusterIP") == "None":
        _warn(_HEADLESS, spec, "spec", report)
    if "externalName" in spec and spec["type"] != "ExternalName":
        report.warn("spec.externalName", 'ignored when spec.type is not "ExternalName"')
    if labels_of(service).get(PROXY_NAME, "covey") != "covey":
        report.warn(f"metadata.labels[{PROXY_NAME}]", "covey leaves this Service's traffic to that proxy")
    for key in _TOPOLOGY_HINTS:
        if annotations_of(service).get(key, "disabled").lower() != "disabled":
            report.warn(f"metadata.annotations[{key}]", "covey sets no hints; use spec.trafficDistribution")


def warn_about_annotations(meta: Obj, path: str, kind: str, report: Report) -> None:
    """Warns about a misspelt or misplaced covey annotation, which would otherwise be ignored silently."""
    for key in meta.get("annotations", ()):
        if key in _ANNOTATIONS and kind not in _ANNOTATIONS[key]:
            readers = " or ".join(_ANNOTATIONS[key])
            report.warn(f"{path}.annotations[{key}]", f"covey reads this only in the metadata of a {readers}")
        elif key.startswith("covey/") and key not in _ANNOTATIONS:
            from difflib import get_close_matches  # rarely needed, and slow to import

            for near in get_close_matches(key.lower(), _ANNOTATIONS, n=1, cutoff=0.85):
                report.warn(f"{path}.annotations[{key}]", f"covey does not read this; did you mean {near}?")
