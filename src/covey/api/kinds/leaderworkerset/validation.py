"""Validates what a LeaderWorkerSet's schema cannot express, as upstream's webhook does."""

from covey.api.decoding.field_path import DecodeError, Path, path_steps
from covey.api.decoding.structs import decoder
from covey.api.errors import FieldError
from covey.api.kinds.leaderworkerset.rules import MAX_GROUP_SIZE
from covey.api.kinds.leaderworkerset.tpu import tpu_containers
from covey.api.kinds.loader import Validation
from covey.api.kinds.persistentvolumeclaim.validation import validate_claim_templates
from covey.api.kinds.pod.validation import validate_pod_template
from covey.api.kinds.statefulset.validation import MAX_LABEL, MAX_STATEFUL_SET_NAME, validate_burst
from covey.api.lws_labels import EXCLUSIVE, SUBGROUP_EXCLUSIVE
from covey.api.objects import Obj, annotations_of, dig, name_of, without_nulls
from covey.api.quantities import scaled_count
from covey.api.validation.formats import dns1035_label_problem
from covey.api.validation.int_or_percent import validate_count_or_percent
from covey.api.validation.metadata import key_problem
from covey.api.validation.report import Report

_POD_TEMPLATE = "io.k8s.api.core.v1.PodTemplateSpec"
_CLAIM = "io.k8s.api.core.v1.PersistentVolumeClaim"
_POD_TEMPLATES = ("leaderTemplate", "workerTemplate")
_GROUP = "spec.leaderWorkerTemplate"
#: Each pod of a TPU slice lists all the others, so a slice costs the square of its size.
MAX_TPU_SLICE = 4096
_EMPTY_MEANS = (
    ("rolloutStrategy", "type", "RollingUpdate"),
    ("leaderWorkerTemplate", "restartPolicy", "RecreateGroupOnPodRestart"),
)
#: All that upstream's controller copies from a claim template, besides its name.
_UPSTREAM_CLAIM_FIELDS = ("accessModes", "resources", "storageClassName", "volumeMode")


def _decode_templates(group: Obj, unknown: list[Path]) -> Obj:
    """Returns the pod and claim templates, decoded and defaulted."""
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


def _prune_templates(lws: Obj, unknown: list[Path]) -> Obj:
    """Prunes unknown fields from the pod and claim templates. As upstream, they get no defaults."""
    group = without_nulls(lws["spec"]["leaderWorkerTemplate"])
    found: list[Path] = []
    _decode_templates(group, found)
    for field_path in found:
        *parents, last = path_steps(field_path)[2:]
        parent = group
        for step in parents:
            parent = parent[step]
        del parent[last]
    unknown += found
    if group["restartPolicy"] == "Default":
        group["restartPolicy"] = "None"
    return {**lws, "spec": {**lws["spec"], "leaderWorkerTemplate": group}}


def _default_empty_strings(lws: Obj) -> Obj:
    """Upstream's webhook reads these as unset, which is how a Go client sends the rollout type."""
    for parent, field, default in _EMPTY_MEANS:
        if dig(lws, "spec", parent, field) == "":
            lws = {**lws, "spec": {**lws["spec"], parent: {**lws["spec"][parent], field: default}}}
    return lws


def validate_leader_worker_set(lws: Obj, old: Obj | None, report: Report) -> None:
    """Validates a LeaderWorkerSet. On real Kubernetes the controller calls this on undefaulted objects."""
    spec, group = lws["spec"], {"size": 1, **lws["spec"]["leaderWorkerTemplate"]}
    replicas, size = spec.get("replicas", 1), group["size"]
    if size < 1:
        report.invalid(f"{_GROUP}.size", size, "size must be equal or greater than 1")
    elif size > MAX_GROUP_SIZE:
        report.invalid(f"{_GROUP}.size", size, f"covey runs groups of at most {MAX_GROUP_SIZE} pods")
    if replicas * size >= 2**31:
        detail = f"the product of replicas and worker replicas must not exceed {2**31 - 1}"
        report.invalid("spec.replicas", replicas, detail)
    rolling, before = (dig(o, "spec", "rolloutStrategy", "rollingUpdateConfiguration") for o in (lws, old))
    surge = _validate_rollout(rolling or {}, replicas, report, unchanged=rolling == before)
    _validate_name(name_of(lws), max(replicas + min(surge, replicas), 1), size, report)
    validate_burst(lws, report)
    _validate_topologies(lws, report)
    _validate_subgroups(group, old and old["spec"]["leaderWorkerTemplate"], report)
    _validate_templates(group, report)


def _validate_rollout(rolling: Obj, replicas: int, report: Report, *, unchanged: bool) -> int:
    """Returns the number of surge groups.

    Scaling down can round a percentage to 0. Upstream lets that happen, since its webhook never sees a scale.
    """
    path, before = "spec.rolloutStrategy.rollingUpdateConfiguration", len(report.errors)
    for field in ("maxSurge", "maxUnavailable"):
        validate_count_or_percent(rolling, field, path, report)
    report.check_minimum(rolling, "partition", path)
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


def _validate_name(name: str, groups: int, size: int, report: Report) -> None:
    """Checks that the longest pod name, that of the last surge group's last worker, is a valid hostname."""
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


def _validate_topologies(lws: Obj, report: Report) -> None:
    annotations = annotations_of(lws)
    for key in (EXCLUSIVE, SUBGROUP_EXCLUSIVE):
        if key in annotations:
            report.check_syntax(f"metadata.annotations[{key}]", annotations[key], key_problem)
    if SUBGROUP_EXCLUSIVE in annotations and "subGroupPolicy" not in lws["spec"]["leaderWorkerTemplate"]:
        detail = "cannot have subgroup-exclusive-topology without subGroupSize set"
        report.invalid(f"metadata.annotations[{SUBGROUP_EXCLUSIVE}]", annotations[SUBGROUP_EXCLUSIVE], detail)


def _validate_subgroups(group: Obj, old: Obj | None, report: Report) -> None:
    path, size = f"{_GROUP}.subGroupPolicy.subGroupSize", group["size"]
    subgroup_size, previous = (dig(g, "subGroupPolicy", "subGroupSize") for g in (group, old))
    if old and subgroup_size != previous:
        if previous is None:
            report.invalid(path, subgroup_size, "cannot enable subGroupSize after the lws is already created")
        elif subgroup_size is None:
            report.invalid(path, previous, "cannot remove subGroupSize after enabled")
        else:
            report.invalid(path, subgroup_size, "field is immutable")
    if subgroup_size is None:
        return
    if subgroup_size < 1:
        report.invalid(path, subgroup_size, "subGroupSize must be equal or greater than 1")
        return
    if size % subgroup_size and (size - 1) % subgroup_size:
        report.invalid(path, subgroup_size, "size or size - 1 must be divisible by subGroupSize")
    if subgroup_size > size:
        report.invalid(path, subgroup_size, "subGroupSize cannot be larger than size")
    if group["subGroupPolicy"].get("subGroupPolicyType") == "LeaderExcluded" and (size - 1) % subgroup_size:
        report.invalid(
            path, subgroup_size, "size-1 must be divisible by subGroupSize when using LeaderExcluded"
        )


def _validate_templates(group: Obj, report: Report) -> None:
    try:
        templates = _decode_templates(group, [])
    except DecodeError as error:
        report.add(FieldError(error.field, "FieldValueTypeInvalid", error.cause))
        return
    claims = validate_claim_templates(templates, _GROUP, report)
    for index, claim in enumerate(templates["volumeClaimTemplates"]):
        _warn_about_dropped_fields(claim, f"{_GROUP}.volumeClaimTemplates[{index}]", report)
    for field in _POD_TEMPLATES:
        if field in templates:
            validate_pod_template(templates[field], f"{_GROUP}.{field}", report, claims=claims)
            _validate_tpu_slice(group, templates[field], report)


def _warn_about_dropped_fields(claim: Obj, path: str, report: Report) -> None:
    dropped = [f"metadata.{field}" for field in ("labels", "annotations") if dig(claim, "metadata", field)]
    dropped += [f"spec.{field}" for field in claim.get("spec", ()) if field not in _UPSTREAM_CLAIM_FIELDS]
    for field in dropped:
        report.warn(f"{path}.{field}", "upstream's controller leaves this field out of the claims")


def _validate_tpu_slice(group: Obj, template: Obj, report: Report) -> None:
    containers = len(tpu_containers(template.get("spec", {})))
    processes = dig(group, "subGroupPolicy", "subGroupSize") or group["size"] * containers
    if containers and processes > MAX_TPU_SLICE:
        detail = f"covey runs TPU slices of at most {MAX_TPU_SLICE} containers; use smaller subgroups"
        report.invalid(f"{_GROUP}.size", group["size"], detail)


VALIDATION = Validation(
    validate_leader_worker_set,
    name=dns1035_label_problem,
    normalize=_prune_templates,
    default=_default_empty_strings,
)
