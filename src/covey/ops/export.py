"""Rewrites manifests so that real Kubernetes behaves as covey does, and warns where it will not."""

from collections.abc import Callable, Iterator, Sequence

from covey.api.burst_annotation import burst_of
from covey.api.errors import ApiError, CoveyError
from covey.api.manifest.parse import Document
from covey.api.objects import Obj, annotations_of, clone, dig, labels_of, with_metadata
from covey.api.resources import (
    BUILT_IN,
    DISAGGREGATED_SETS,
    FAULTS,
    JOBS,
    LEADER_WORKER_SETS,
    LWS_KINDS,
    NODES,
    SERVICES,
    STATEFUL_SETS,
    Resource,
)
from covey.api.services import publishes_unready
from covey.api.validation import decode_and_default, validate
from covey.api.validation.report import items_with_paths
from covey.api.verbs import FieldValidation
from covey.api.well_known import AFFINITY, BURST, HOST_IMAGE, PROXY_NAME, TOLERATE_UNREADY
from covey.controllers.leaderworkerset.template import SubdomainPolicy
from covey.proxy.service_ports import COVEY_PROXY_NAME, is_proxied_by_covey

_KNOWN = {(resource.api_version, resource.kind): resource for resource in (*BUILT_IN, *LWS_KINDS)}
_POD_SPECS = (
    "spec",
    "spec.template.spec",
    "spec.jobTemplate.spec.template.spec",
    "spec.leaderWorkerTemplate.leaderTemplate.spec",
    "spec.leaderWorkerTemplate.workerTemplate.spec",
)


def export_all(documents: Sequence[Document]) -> tuple[list[Obj], list[str]]:
    """Return the rewritten objects and the warnings, or raise CoveyError naming each invalid document."""
    objects, warnings, problems = [], [], []
    for document in documents:
        try:
            obj, found = export(document.obj)
        except ApiError as error:
            problems.append(f"{document.where}: {error}")
        else:
            objects.append(obj)
            warnings += [f"{document.where}: {warning}" for warning in found]
    if problems:
        raise CoveyError("\n".join(problems))
    return objects, warnings


def export(given: Obj) -> tuple[Obj, list[str]]:
    """Return one rewritten object and its warnings.

    No default is filled in, and exporting the result changes nothing. An unknown kind passes through.
    """
    kind = given["apiVersion"], given["kind"]
    if kind == (FAULTS.api_version, FAULTS.kind):
        return given, ["a Fault exists only on covey, so Kubernetes will refuse it; leave it out"]
    if (resource := _KNOWN.get(kind)) is None:
        return given, []
    stored, _ = _admit(resource, given)
    obj = clone(given)
    warnings = [*_REWRITES[resource](obj, stored)] if resource in _REWRITES else []
    # Pass on the API's warnings too: a field that covey ignores will take effect on Kubernetes.
    return obj, [*warnings, *_host_dependency_warnings(stored), *_admit(resource, obj)[1]]


def _admit(resource: Resource, obj: Obj) -> tuple[Obj, list[str]]:
    """Return the object as the API server would store it, and the warnings that it would send."""
    warnings: list[str] = []
    stored = decode_and_default(resource, obj, FieldValidation.STRICT, warnings.append)
    namespace = (stored["metadata"].get("namespace") or "default") if resource.namespaced else ""
    created = with_metadata(_with_selector(resource, stored), namespace=namespace)
    validate(resource, created, None, "", warnings.append)
    return stored, warnings


def _with_selector(resource: Resource, obj: Obj) -> Obj:
    """Give a Job a selector, as the API server does before it validates one."""
    if resource != JOBS or obj["spec"].get("manualSelector"):
        return obj
    template = obj["spec"]["template"]
    labels = {**dig(template, "metadata", "labels", default={}), "job-name": "any"}
    template = {**template, "metadata": {**template.get("metadata", {}), "labels": labels}}
    generated = {"manualSelector": True, "selector": {"matchLabels": labels}, "template": template}
    return {**obj, "spec": obj["spec"] | generated}


# Each rewrite changes `obj`, reads from the validated and defaulted `stored`, and yields warnings.


def _rewrite_stateful_set(obj: Obj, stored: Obj) -> Iterator[str]:
    spec = stored["spec"]
    if dig(spec, "updateStrategy", "rollingUpdate", "maxUnavailable", default=1) != 1:
        yield (
            "spec.updateStrategy.rollingUpdate.maxUnavailable: Kubernetes 1.34 replaces one pod at a time "
            "unless its MaxUnavailableStatefulSet feature gate is on"
        )
    if burst_of(stored) is None:
        return
    if spec["template"]["spec"].get("nodeName"):
        yield (
            f"spec.template.spec.nodeName: such a pod cannot be gated, so Kubernetes will ignore {BURST}; "
            "use a nodeSelector"
        )
        return
    if spec["podManagementPolicy"] != "Parallel":
        obj["spec"]["podManagementPolicy"] = "Parallel"
        yield (
            "spec.podManagementPolicy: burst needs Parallel, so a scale-down stops its pods all at once, and "
            "a rollout does not wait for lower ordinals to be ready. A set that exists cannot change policy: "
            "delete it with --cascade=orphan first"
        )
    gates = spec["template"]["spec"].get("schedulingGates", [])
    if {"name": BURST} not in gates:
        obj["spec"]["template"]["spec"]["schedulingGates"] = [*gates, {"name": BURST}]


def _rewrite_service(obj: Obj, stored: Obj) -> Iterator[str]:
    spec = stored["spec"]
    if TOLERATE_UNREADY in annotations_of(stored):
        del obj["metadata"]["annotations"][TOLERATE_UNREADY]
        if not obj["metadata"]["annotations"]:
            del obj["metadata"]["annotations"]
        if publishes_unready(stored):
            obj["spec"]["publishNotReadyAddresses"] = True
    if AFFINITY in annotations_of(stored) and is_proxied_by_covey(stored):
        obj["metadata"]["labels"] = {**labels_of(obj), PROXY_NAME: COVEY_PROXY_NAME}
    if labels_of(obj).get(PROXY_NAME) != COVEY_PROXY_NAME:
        return
    if spec["type"] in ("NodePort", "LoadBalancer") or spec.get("externalIPs"):
        yield (
            f"{'spec.externalIPs' if spec.get('externalIPs') else 'spec.type'}: covey proxy serves only the "
            f"cluster IP; give outside traffic a second Service, without {AFFINITY}"
        )
    if "IPv6" in spec.get("ipFamilies", ()) or "DualStack" in spec.get("ipFamilyPolicy", ""):
        yield "spec.ipFamilyPolicy: covey proxy serves only IPv4"


def _check_leader_worker_set(_: Obj, stored: Obj) -> Iterator[str]:
    needs = "needs covey operator's LeaderWorkerSet controller, since upstream's"
    policy = dig(stored, "spec", "networkConfig", "subdomainPolicy")
    if policy == SubdomainPolicy.LEADERS_SHARED:
        yield f"spec.networkConfig.subdomainPolicy: {policy} {needs} refuses it"
    if burst_of(stored):
        yield f"metadata.annotations: {BURST} {needs} ignores it"


def _check_disaggregated_set(_: Obj, stored: Obj) -> Iterator[str]:
    for role, path in items_with_paths(stored["spec"], "roles", "spec"):
        lws = {"metadata": {}, **role}
        for warning in (*_check_leader_worker_set(lws, lws), *_host_dependency_warnings(lws)):
            yield f"{path}.{warning}"


def _check_node(_: Obj, __: Obj) -> Iterator[str]:
    yield "on Kubernetes a Node needs a machine and a kubelet behind it; leave virtual nodes out"


_REWRITES: dict[Resource, Callable[[Obj, Obj], Iterator[str]]] = {
    STATEFUL_SETS: _rewrite_stateful_set,
    SERVICES: _rewrite_service,
    LEADER_WORKER_SETS: _check_leader_worker_set,
    DISAGGREGATED_SETS: _check_disaggregated_set,
    NODES: _check_node,
}


def _host_dependency_warnings(stored: Obj) -> Iterator[str]:
    """Warn of `host` images and hostPath volumes, which depend on this host's files."""
    for path in _POD_SPECS:
        spec = dig(stored, *path.split("."), default={})
        for container, where in (
            *items_with_paths(spec, "initContainers", path),
            *items_with_paths(spec, "containers", path),
        ):
            if container.get("image") == HOST_IMAGE:
                yield f"{where}.image: `{HOST_IMAGE}` exists only on covey; name an image that nodes can pull"
        for volume, where in items_with_paths(spec, "volumes", path):
            if "hostPath" in volume:
                yield f"{where}.hostPath: on Kubernetes each node has its own files at this path"
