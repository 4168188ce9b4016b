"""Validates LeaderWorkerSet objects."""

from covey.api.decoding.field_path import Mismatch, Path, steps
from covey.api.decoding.structs import decoder
from covey.api.errors import FieldError
from covey.api.kinds.loader import Validation
from covey.api.kinds.persistentvolumeclaim.validation import check_claim_templates
from covey.api.kinds.pod.validation import check_template
from covey.api.kinds.statefulset.validation import MAX_LABEL, MAX_STATEFUL_SET_NAME, check_burst
from covey.api.objects import Obj, annotations_of, dig, name_of, without_nulls
from covey.api.quantities import scaled_count
from covey.api.validation.formats import service_name_problem
from covey.api.validation.int_or_percent import check_count_or_percent
from covey.api.validation.metadata import key_problem
from covey.api.validation.report import Report

_POD_TEMPLATE = "io.k8s.api.core.v1.PodTemplateSpec"
_CLAIM = "io.k8s.api.core.v1.PersistentVolumeClaim"
_POD_TEMPLATES = ("leaderTemplate", "workerTemplate")
_GROUP = "spec.leaderWorkerTemplate"
_EXCLUSIVE = "leaderworkerset.sigs.k8s.io/exclusive-topology"
_SUBGROUP_EXCLUSIVE = "leaderworkerset.sigs.k8s.io/subgroup-exclusive-topology"


def _decode_templates(group: Obj, unknown: list[Path]) -> Obj:
    """The pod and claim templates, with defaults."""
    path: Path = ((None, "spec"), "leaderWorkerTemplate")
    pods = {
        field: decoder(_POD_TEMPLATE)(group[field], (path, field), unknown)
        for field in _POD_TEMPLATES
        if field in group
    }
    claims = [
        decoder(_CLAIM)(claim, ((path, "volumeClaimTemplates"), index), unknown)
        for index, claim in enumerate(group.get("volumeClaimTemplates", ()))
    ]
    return {**pods, "volumeClaimTemplates": claims}


def conform_templates(lws: Obj, unknown: list[Path]) -> Obj:
    """Holds the templates to the schemas of pods and claims. As upstream, they get no defaults."""
    group = without_nulls(lws["spec"]["leaderWorkerTemplate"])
    found: list[Path] = []
    _decode_templates(group, found)
    for stray in found:
        *parents, last = steps(stray)[2:]
        parent = group
        for step in parents:
            parent = parent[step]
        del parent[last]
    unknown += found
    if group["restartPolicy"] == "Default":
        group["restartPolicy"] = "None"
    return {**lws, "spec": {**lws["spec"], "leaderWorkerTemplate": group}}


def check_leader_worker_set(lws: Obj, old: Obj | None, report: Report) -> None:
    """On real Kubernetes the controller also asks this of objects that covey never conformed."""
    spec, group = lws["spec"], {"size": 1, **lws["spec"]["leaderWorkerTemplate"]}
    replicas, size = spec.get("replicas", 1), group["size"]
    if replicas * size >= 2**31:
        detail = f"the product of replicas and worker replicas must not exceed {2**31 - 1}"
        report.invalid("spec.replicas", replicas, detail)
    rolling, before = (dig(o, "spec", "rolloutStrategy", "rollingUpdateConfiguration") for o in (lws, old))
    surge = _check_rollout(rolling or {}, replicas, report, unchanged=rolling == before)
    _check_name(name_of(lws), max(replicas + min(surge, replicas), 1), size, report)
    check_burst(lws, report)
    _check_topologies(lws, report)
    _check_subgroups(group, old and old["spec"]["leaderWorkerTemplate"], report)
    _check_templates(group, report)


def _check_rollout(rolling: Obj, replicas: int, report: Report, *, unchanged: bool) -> int:
    """Returns the number of surge groups.

    Scaling down can round a percentage to 0. Upstream lets that happen, since its webhook never sees a scale.
    """
    path, before = "spec.rolloutStrategy.rollingUpdateConfiguration", len(report.errors)
    for field in ("maxSurge", "maxUnavailable"):
        check_count_or_percent(rolling, field, path, report)
    if len(report.errors) > before:
        return 0
    surge, unavailable = (
        scaled_count(rolling.get("maxSurge", 0), replicas, round_up=True),
        rolling.get("maxUnavailable", 1),
    )
    if replicas and not surge and not scaled_count(unavailable, replicas, round_up=False):
        if unchanged and scaled_count(unavailable, replicas, round_up=True):
            outcome = "covey counts it as 1, but upstream refuses this manifest"
            report.warn(f"{path}.maxUnavailable", f"rounds down to 0, and `maxSurge` is 0: {outcome}")
        else:
            report.invalid(f"{path}.maxUnavailable", unavailable, "must not be 0 when `maxSurge` is 0")
    return surge


def _check_name(name: str, groups: int, size: int, report: Report) -> None:
    """The last worker of the last surge group has the longest name, which is also its hostname."""
    leader = f"{name}-{groups - 1}"
    longest = f"{leader}-{size - 1}" if size > 1 else leader
    if len(longest) > MAX_LABEL:
        limit = MAX_LABEL - (len(longest) - len(name))
        why = (
            f"with {groups} groups of {size}, surge included, the hostname {longest} would exceed {MAX_LABEL}"
        )
        report.invalid("metadata.name", name, f"must be no more than {limit} characters: {why}")
    elif len(leader if size > 1 else name) > MAX_STATEFUL_SET_NAME:
        why = f"which makes StatefulSets, whose names cannot exceed {MAX_STATEFUL_SET_NAME} characters"
        report.warn("metadata.name", f"runs under covey, but is too long for upstream's controller, {why}")


def _check_topologies(lws: Obj, report: Report) -> None:
    annotations = annotations_of(lws)
    for key in (_EXCLUSIVE, _SUBGROUP_EXCLUSIVE):
        if key in annotations:
            report.text(f"metadata.annotations[{key}]", annotations[key], key_problem)
    if _SUBGROUP_EXCLUSIVE in annotations and "subGroupPolicy" not in lws["spec"]["leaderWorkerTemplate"]:
        detail = "cannot have subgroup-exclusive-topology without subGroupSize set"
        report.invalid(
            f"metadata.annotations[{_SUBGROUP_EXCLUSIVE}]", annotations[_SUBGROUP_EXCLUSIVE], detail
        )


def _check_subgroups(group: Obj, old: Obj | None, report: Report) -> None:
    path, size = f"{_GROUP}.subGroupPolicy.subGroupSize", group["size"]
    each, previous = (dig(g, "subGroupPolicy", "subGroupSize") for g in (group, old))
    if old and each != previous:
        if previous is None:
            report.invalid(path, each, "cannot enable subGroupSize after the lws is already created")
        elif each is None:
            report.invalid(path, previous, "cannot remove subGroupSize after enabled")
        else:
            report.invalid(path, each, "field is immutable")
    if each is None:
        return
    if each > size:
        report.invalid(path, each, "subGroupSize cannot be larger than size")
    elif size % each and (size - 1) % each:
        report.invalid(path, each, "size or size - 1 must be divisible by subGroupSize")
    elif group["subGroupPolicy"].get("subGroupPolicyType") == "LeaderExcluded" and (size - 1) % each:
        report.invalid(path, each, "size-1 must be divisible by subGroupSize when using LeaderExcluded")


def _check_templates(group: Obj, report: Report) -> None:
    try:
        templates = _decode_templates(group, [])
    except Mismatch as error:
        report.add(FieldError(error.field, "FieldValueTypeInvalid", error.cause))
        return
    claims = check_claim_templates(templates, _GROUP, report)
    for field in _POD_TEMPLATES:
        if field in templates:
            check_template(templates[field], f"{_GROUP}.{field}", report, claims=claims)


VALIDATION = Validation(check_leader_worker_set, name=service_name_problem, normalize=conform_templates)
