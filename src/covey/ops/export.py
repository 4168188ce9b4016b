"""Rewrites manifests so that real Kubernetes behaves as covey does, and warns where it will not."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import IntEnum, auto
from functools import partial
from typing import NamedTuple

from covey.api.burst_annotation import burst_of
from covey.api.errors import ApiError, BadRequest, CoveyError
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
from covey.api.well_known import AFFINITY, BURST, BURST_ALPHA, HOST_IMAGE, PROXY_NAME, TOLERATE_UNREADY
from covey.controllers.leaderworkerset.template import SubdomainPolicy
from covey.proxy.service_ports import COVEY_PROXY_NAME, is_proxied_by_covey

_KNOWN = {(resource.api_version, resource.kind): resource for resource in (*BUILT_IN, *LWS_KINDS)}
_REWRITTEN = (BURST, BURST_ALPHA, AFFINITY, TOLERATE_UNREADY)
_POD_SPECS = (
    "spec",
    "spec.template.spec",
    "spec.jobTemplate.spec.template.spec",
    "spec.leaderWorkerTemplate.leaderTemplate.spec",
    "spec.leaderWorkerTemplate.workerTemplate.spec",
)
#: The API's warnings name covey when they are about the embedded cluster, with the exceptions below.
_NAMES_COVEY = re.compile(r"\bcovey\b(?!/)")
_DIFFERS_ON_KUBERNETES = "covey honours it, but Kubernetes"
_HOLDS_ON_KUBERNETES = ("upstream", "covey reads this only in", "did you mean", "traffic to that proxy")


class Concern(IntEnum):
    """What a warning is about, in the order in which they are printed."""

    REQUIREMENT = auto()  # what export adds does harm without the operator or the proxy
    DIFFERENCE = auto()  # it means something else on Kubernetes, even with both
    ADVICE = auto()


class Finding(NamedTuple):
    concern: Concern
    text: str

    def under(self, prefix: str) -> "Finding":
        return Finding(self.concern, prefix + self.text)


_requirement, _difference, _advice = (partial(Finding, concern) for concern in Concern)


def export_all(documents: Sequence[Document]) -> tuple[list[Obj], list[Finding]]:
    """Return the rewritten objects and the warnings, or raise CoveyError naming each invalid document."""
    objects, findings, problems = [], [], []
    for document in documents:
        try:
            obj, found = export(document.obj)
        except ApiError as error:
            problems.append(f"{document.where}: {error}")
        else:
            objects.append(obj)
            findings += [finding.under(f"{document.where}: ") for finding in found]
    if problems:
        raise CoveyError("\n".join(problems))
    return objects, sorted(findings, key=lambda finding: finding.concern)


def check_all(documents: Sequence[Document]) -> None:
    """Raise CoveyError if a document is invalid or, once exported, means something else on Kubernetes."""
    _, findings = export_all(documents)
    if differences := [text for concern, text in findings if concern is Concern.DIFFERENCE]:
        raise CoveyError("\n".join(["this would mean something else on Kubernetes:", *differences]))


def export(given: Obj) -> tuple[Obj, list[Finding]]:
    """Return one rewritten object, and the warnings about it on Kubernetes.

    No default is filled in, and exporting the result changes nothing. An unknown kind passes through.
    """
    kind = given["apiVersion"], given["kind"]
    if kind == (FAULTS.api_version, FAULTS.kind):
        return given, [
            _difference("a Fault exists only on covey, so Kubernetes will refuse it; leave it out")
        ]
    if (resource := _KNOWN.get(kind)) is None:
        return given, [*_check_unknown_kind(given)]
    stored, _ = _admit(resource, given)
    obj = clone(given)
    findings = [*_REWRITES[resource](obj, stored)] if resource in _REWRITES else []
    return obj, [*findings, *_check_host_dependencies(stored), *_on_kubernetes(_admit(resource, obj)[1])]


def _check_unknown_kind(obj: Obj) -> Iterator[Finding]:
    """Refuse a known kind that is misspelt, since it would pass through and lose its meaning in silence."""
    api_version, kind = obj["apiVersion"], obj["kind"]
    annotations = dig(obj, "metadata", "annotations")
    ours = [key for key in _REWRITTEN if isinstance(annotations, dict) and key in annotations]
    group = api_version.lower().rpartition("/")[0]
    for known in _KNOWN.values():
        # Another version may be real, and is harmless unless there is something to rewrite.
        is_meant = api_version.lower() == known.api_version or (ours and group in ("", known.group))
        if is_meant and kind.lower() in (known.singular, known.plural, *known.short_names):
            raise BadRequest(
                f"unknown kind {kind[:100]!r} in {api_version[:100]!r}; "
                f"did you mean {known.kind} in {known.api_version}?"
            )
    for key in ours:
        yield _advice(f"metadata.annotations[{key}]: has no effect on a {kind[:100]} of {api_version[:100]}")


def _on_kubernetes(warnings: Iterable[str]) -> Iterator[Finding]:
    """Keep those of the API's warnings that hold on Kubernetes."""
    for warning in warnings:
        message = warning.partition(": ")[2] or warning
        if message.startswith(_DIFFERS_ON_KUBERNETES):
            if "maxUnavailable" not in warning:  # _rewrite_stateful_set knows when that one matters
                yield _difference(warning)
        elif not _NAMES_COVEY.search(message) or any(words in message for words in _HOLDS_ON_KUBERNETES):
            yield _advice(warning)


def _admit(resource: Resource, obj: Obj) -> tuple[Obj, list[str]]:
    """Return the object as the API server would store it, and the warnings that it would send."""
    warnings: list[str] = []
    stored = decode_and_default(resource, obj, FieldValidation.STRICT, warnings.append)
    namespace = (stored["metadata"].get("namespace") or "default") if resource.namespaced else ""
    name = stored["metadata"].get("name") or stored["metadata"]["generateName"][:58] + "xxxxx"
    created = with_metadata(_with_selector(resource, stored), name=name, namespace=namespace)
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


def _rewrite_stateful_set(obj: Obj, stored: Obj) -> Iterator[Finding]:
    spec = stored["spec"]
    if dig(spec, "updateStrategy", "rollingUpdate", "maxUnavailable", default=1) != 1:
        yield _difference(
            "spec.updateStrategy.rollingUpdate.maxUnavailable: Kubernetes 1.34 replaces one pod at a time "
            "unless its MaxUnavailableStatefulSet feature gate is on"
        )
    if burst_of(stored) is None:
        return
    if spec["template"]["spec"].get("nodeName"):
        yield _difference(
            f"spec.template.spec.nodeName: such a pod cannot be gated, so Kubernetes will ignore {BURST}; "
            "use a nodeSelector"
        )
        return
    yield _requirement(f"the scheduling gate {BURST} needs `covey operator`; without it no pod ever starts")
    if spec["podManagementPolicy"] != "Parallel":
        obj["spec"]["podManagementPolicy"] = "Parallel"
        yield _difference(
            "spec.podManagementPolicy: burst needs Parallel, so a scale-down stops its pods all at once, and "
            "a rollout does not wait for lower ordinals to be ready. A set that exists cannot change policy: "
            "delete it with --cascade=orphan first"
        )
    gates = spec["template"]["spec"].get("schedulingGates", [])
    if {"name": BURST} not in gates:
        obj["spec"]["template"]["spec"]["schedulingGates"] = [*gates, {"name": BURST}]


def _rewrite_service(obj: Obj, stored: Obj) -> Iterator[Finding]:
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
    yield _requirement(
        f"the label {PROXY_NAME} needs `covey proxy` on every node; without it nothing serves this Service"
    )
    if spec["type"] in ("NodePort", "LoadBalancer") or spec.get("externalIPs"):
        yield _difference(
            f"{'spec.externalIPs' if spec.get('externalIPs') else 'spec.type'}: covey proxy serves only the "
            f"cluster IP; give outside traffic a second Service, without {AFFINITY}"
        )
    if "IPv6" in spec.get("ipFamilies", ()) or "DualStack" in spec.get("ipFamilyPolicy", ""):
        yield _difference("spec.ipFamilyPolicy: covey proxy serves only IPv4")


def _check_leader_worker_set(_: Obj, stored: Obj) -> Iterator[Finding]:
    needs = "needs covey operator's LeaderWorkerSet controller, since upstream's"
    policy = dig(stored, "spec", "networkConfig", "subdomainPolicy")
    if policy == SubdomainPolicy.LEADERS_SHARED:
        yield _advice(f"spec.networkConfig.subdomainPolicy: {policy} {needs} refuses it")
    if burst_of(stored):
        yield _advice(f"metadata.annotations: {BURST} {needs} ignores it")


def _check_disaggregated_set(_: Obj, stored: Obj) -> Iterator[Finding]:
    for role, path in items_with_paths(stored["spec"], "roles", "spec"):
        lws = {"metadata": {}, **role}
        for finding in (*_check_leader_worker_set(lws, lws), *_check_host_dependencies(lws)):
            yield finding.under(f"{path}.")


def _check_node(_: Obj, __: Obj) -> Iterator[Finding]:
    yield _difference("on Kubernetes a Node needs a machine and a kubelet behind it; leave virtual nodes out")


_REWRITES: dict[Resource, Callable[[Obj, Obj], Iterator[Finding]]] = {
    STATEFUL_SETS: _rewrite_stateful_set,
    SERVICES: _rewrite_service,
    LEADER_WORKER_SETS: _check_leader_worker_set,
    DISAGGREGATED_SETS: _check_disaggregated_set,
    NODES: _check_node,
}


def _check_host_dependencies(stored: Obj) -> Iterator[Finding]:
    """Warn of `host` images and hostPath volumes, which depend on this host's files."""
    for path in _POD_SPECS:
        spec = dig(stored, *path.split("."), default={})
        for container, where in (
            *items_with_paths(spec, "initContainers", path),
            *items_with_paths(spec, "containers", path),
        ):
            if container.get("image") == HOST_IMAGE:
                yield _difference(
                    f"{where}.image: `{HOST_IMAGE}` exists only on covey; name an image that nodes can pull"
                )
        for volume, where in items_with_paths(spec, "volumes", path):
            if "hostPath" in volume:
                yield _difference(f"{where}.hostPath: on Kubernetes each node has its own files at this path")
