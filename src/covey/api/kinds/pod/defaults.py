"""Sets Kubernetes' defaults for the Pod kind."""

import math

from covey.api.decoding.defaulting import default_fields
from covey.api.objects import Obj
from covey.api.pod_resources import pod_amount
from covey.api.quantities import canonical_quantity, parse_quantity

_FILE_MODE = 0o644


def _pull_policy(image: str) -> str:
    name, _, digest = image.partition("@")
    tag = name.rpartition("/")[2].partition(":")[2]
    return "Always" if tag == "latest" or (image and not tag and not digest) else "IfNotPresent"


def _set_container_defaults(container: Obj) -> None:
    if "imagePullPolicy" not in container:
        container["imagePullPolicy"] = _pull_policy(container.get("image", ""))
    container.setdefault("terminationMessagePath", "/dev/termination-log")
    container.setdefault("terminationMessagePolicy", "File")


def _set_resources_defaults(resources: Obj) -> None:
    """Rounds each quantity up to a thousandth."""
    for amounts in (resources.get("limits", {}), resources.get("requests", {})):
        for name, amount in amounts.items():
            if amount.endswith(("u", "n")):
                amounts[name] = canonical_quantity(f"{math.ceil(parse_quantity(amount) * 1000)}m")


def _set_volume_defaults(volume: Obj) -> None:
    if len(volume) == 1:
        volume["emptyDir"] = {}


_set_pod_spec_constants = default_fields(
    restartPolicy="Always",
    dnsPolicy="ClusterFirst",
    terminationGracePeriodSeconds=30,
    schedulerName="default-scheduler",
)


def _set_pod_spec_defaults(spec: Obj) -> None:
    _set_pod_spec_constants(spec)
    spec.setdefault("securityContext", {})
    if account := spec.get("serviceAccountName") or spec.get("serviceAccount"):
        spec["serviceAccountName"] = spec["serviceAccount"] = account


def _set_pod_defaults(pod: Obj) -> None:
    """Sets the defaults that apply to pods but not to pod templates."""
    spec = pod["spec"]
    spec.setdefault("enableServiceLinks", True)
    if spec["terminationGracePeriodSeconds"] < 0:
        spec["terminationGracePeriodSeconds"] = 1
    for container in (
        *spec["containers"],
        *spec.get("initContainers", ()),
        *spec.get("ephemeralContainers", ()),
    ):
        resources = container["resources"]
        if "limits" in resources:
            resources["requests"] = resources["limits"] | resources.get("requests", {})
        for port in container.get("ports", ()) if "hostNetwork" in spec else ():
            port.setdefault("hostPort", port["containerPort"])
    if "limits" in spec.get("resources", ()):
        _set_pod_requests(spec)


def _set_pod_requests(spec: Obj) -> None:
    """A pod with limits of its own requests what its containers do, or else those limits."""
    resources = spec["resources"]
    needed = {name: pod_amount(spec, "requests", name) for name in ("cpu", "memory")}
    binary = needed["memory"] % 1024 == 0
    texts = {
        "cpu": f"{needed['cpu']}m",
        "memory": f"{needed['memory'] // 1024}Ki" if binary else str(needed["memory"]),
    }
    sums = {name: canonical_quantity(text) for name, text in texts.items() if needed[name]}
    resources["requests"] = resources["limits"] | sums | resources.get("requests", {})


DEFAULTS = {
    "api.core.v1.Pod": _set_pod_defaults,
    "api.core.v1.PodSpec": _set_pod_spec_defaults,
    "api.core.v1.Container": _set_container_defaults,
    "api.core.v1.EphemeralContainer": _set_container_defaults,
    "api.core.v1.ContainerPort": default_fields(protocol="TCP"),
    "api.core.v1.Probe": default_fields(
        timeoutSeconds=1, periodSeconds=10, successThreshold=1, failureThreshold=3
    ),
    "api.core.v1.HTTPGetAction": default_fields(path="/", scheme="HTTP"),
    "api.core.v1.ObjectFieldSelector": default_fields(apiVersion="v1"),
    "api.core.v1.ResourceRequirements": _set_resources_defaults,
    "api.core.v1.Volume": _set_volume_defaults,
    "api.core.v1.ConfigMapVolumeSource": default_fields(defaultMode=_FILE_MODE),
    "api.core.v1.SecretVolumeSource": default_fields(defaultMode=_FILE_MODE),
    "api.core.v1.DownwardAPIVolumeSource": default_fields(defaultMode=_FILE_MODE),
    "api.core.v1.ProjectedVolumeSource": default_fields(defaultMode=_FILE_MODE),
    "api.core.v1.ServiceAccountTokenProjection": default_fields(expirationSeconds=3600),
}
