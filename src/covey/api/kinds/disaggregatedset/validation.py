"""Validates a DisaggregatedSet as upstream's webhook does, and each role as a LeaderWorkerSet."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import reduce

from covey.api.decoding.field_path import DecodeError, Path, path_steps
from covey.api.kinds.disaggregatedset import schema
from covey.api.kinds.disaggregatedset.roles import (
    POD_TEMPLATES,
    SERVICE_SUFFIX,
    allowance,
    is_external,
    lws_name,
    revision_of,
    scaler_name,
)
from covey.api.kinds.leaderworkerset import validation as leader_worker_set
from covey.api.kinds.loader import Validation
from covey.api.kinds.statefulset.validation import MAX_LABEL
from covey.api.lws_labels import EXCLUSIVE, SUBGROUP_EXCLUSIVE
from covey.api.objects import Obj, dig, name_of
from covey.api.resources import LEADER_WORKER_SETS
from covey.api.validation.formats import dns1035_label_problem
from covey.api.validation.int_or_percent import validate_count_or_percent
from covey.api.validation.metadata import key_problem, validate_labels_and_annotations
from covey.api.validation.report import Report, ReportFull, items_with_paths
from covey.api.validation.unsupported_fields import warn_about_annotations

_NEXT_ROLLOUT = "takes effect only with the next rollout, which a change of a leaderWorkerTemplate starts"


def _prune_templates(obj: Obj, unknown: list[Path]) -> Obj:
    prune, roles = leader_worker_set.VALIDATION.normalize, []
    assert prune is not None
    for index, role in enumerate(obj["spec"]["roles"]):
        path: Path = (((None, "spec"), "roles"), index)
        found: list[Path] = []
        try:
            roles.append(prune(role, found))
        except DecodeError as error:
            raise DecodeError((path, error.field), error.cause) from None
        unknown += (reduce(lambda parent, step: (parent, step), path_steps(each), path) for each in found)
    return {**obj, "spec": {**obj["spec"], "roles": roles}}


def validate_disaggregated_set(obj: Obj, old: Obj | None, report: Report) -> None:
    spec, name = obj["spec"], name_of(obj)
    slices = spec.get("slices", 1)
    if len({role["spec"].get("replicas", 1) > 0 for role in spec["roles"] if not is_external(role)}) > 1:
        report.invalid("spec", "object", schema.ALL_OR_NO_REPLICAS)
    if slices > 1 and any(map(is_external, spec["roles"])):
        report.forbidden("spec.slices", schema.ONE_SLICE)
    revision = revision_of(spec)
    for role, path in items_with_paths(spec, "roles", "spec"):
        _validate_rollout(role, path, report)
        _validate_role(role, name, lws_name(name, slices - 1, revision, role["name"]), path, report)
    _validate_placement(spec, report)
    if not report.errors:
        _warn_of_deadlock(spec, report)
    if old and old["spec"] != spec and revision_of(old["spec"]) == revision:
        for path in _deferred_changes(spec, old["spec"]):
            report.warn(path, _NEXT_ROLLOUT)


def _rolling(role: Obj) -> Obj | None:
    rolling: Obj | None = dig(role, "spec", "rolloutStrategy", "rollingUpdateConfiguration")
    return rolling


def _validate_rollout(role: Obj, role_path: str, report: Report) -> None:
    if (rolling := _rolling(role)) is None:
        return
    path, before = f"{role_path}.spec.rolloutStrategy.rollingUpdateConfiguration", len(report.errors)
    for field in ("maxUnavailable", "maxSurge"):
        validate_count_or_percent(rolling, field, path, report)
    replicas = role["spec"].get("replicas", 1)
    if len(report.errors) == before and replicas and allowance(rolling, replicas) == (0, 0):
        report.invalid(
            f"{path}.maxUnavailable", rolling["maxUnavailable"], "must not be 0 when `maxSurge` is 0"
        )
    if rolling.get("partition"):
        report.forbidden(f"{path}.partition", schema.NO_PARTITION)


def _validate_role(role: Obj, set_name: str, longest_lws: str, path: str, report: Report) -> None:
    name, replicas = role["name"], role["spec"].get("replicas", 1)
    if is_external(role) and replicas > 1:
        report.warn(
            "",
            f'role "{name}" sets scaling.mode: External and spec.replicas: {replicas} — spec.replicas is '
            f'ignored; drive replicas via DisaggregatedSetRoleScaler "{scaler_name(set_name, name)}" instead',
        )
    given = role.get("metadata", {})
    validate_labels_and_annotations(given, f"{path}.metadata", report)
    warn_about_annotations(given, f"{path}.metadata", LEADER_WORKER_SETS.kind, report)
    for field in sorted(given.keys() - {"labels", "annotations"}):
        report.warn(f"{path}.metadata.{field}", "has no effect")
    if (length := len(longest_lws + SERVICE_SUFFIX)) > MAX_LABEL:
        report.invalid(
            f"{path}.name",
            name,
            f"the generated service name ({length} chars) would exceed the DNS-1035 limit of {MAX_LABEL} "
            "characters; reduce the DisaggregatedSet name and/or role name "
            f"(combined limit: {MAX_LABEL - length + len(set_name) + len(name)} characters)",
        )
        longest_lws = "x"  # said once is enough
    spec = {field: value for field, value in role["spec"].items() if field != "rolloutStrategy"}
    lws, found = {"metadata": {**given, "name": longest_lws}, "spec": spec}, Report()
    with suppress(ReportFull):
        leader_worker_set.validate_leader_worker_set(lws, None, found)
    for error in found.errors:
        if error.field == "metadata.name":
            report.add(
                replace(error, field=f"{path}.name", message=f"its LeaderWorkerSet's name: {error.message}")
            )
        else:
            report.add(replace(error, field=f"{path}.{error.field}"))
    for warning in found.warnings:
        report.warn("", f"{path}.{warning.replace('metadata.name: ', 'name: its LeaderWorkerSet ', 1)}")


def _validate_placement(spec: Obj, report: Report) -> None:
    policy, path = spec.get("placementPolicy", {}), "spec.placementPolicy.topology"
    if policy.get("type", "None") == "None":
        return
    if policy.get("topology"):
        report.check_syntax(path, policy["topology"], key_problem)
    else:
        report.required(path, schema.NEEDS_TOPOLOGY)
    for role, role_path in items_with_paths(spec, "roles", "spec"):
        holders = (role, *(role["spec"]["leaderWorkerTemplate"].get(field) for field in POD_TEMPLATES))
        keys = {key for each in holders for key in dig(each, "metadata", "annotations", default=())}
        if key := next((key for key in (EXCLUSIVE, SUBGROUP_EXCLUSIVE) if key in keys), None):
            report.forbidden(
                role_path,
                f'the "{key}" annotation must not be combined with a non-None spec.placementPolicy.type '
                f"({policy['type']})",
            )


def _warn_of_deadlock(spec: Obj, report: Report) -> None:
    """A role with one group and no surge cannot be in two revisions, so all roles must stop at once."""
    single, stays_up = [], False
    for role, path in items_with_paths(spec, "roles", "spec"):
        replicas, rolling = role["spec"].get("replicas", 1), _rolling(role)
        surge, unavailable = (1, 0) if rolling is None else allowance(rolling, replicas)
        stays_up |= replicas > unavailable
        if replicas == 1 and not surge and not is_external(role):
            single.append(f"{path}.spec.rolloutStrategy.rollingUpdateConfiguration.maxSurge")
    for path in single if stays_up else ():
        report.warn(
            path, "a rollout will wait until this is 1, since the role has a single group for two revisions"
        )


def _deferred_changes(spec: Obj, old: Obj) -> Iterator[str]:
    """Yields the changed fields that are read only when a LeaderWorkerSet is created."""
    if spec.get("placementPolicy") != old.get("placementPolicy"):
        yield "spec.placementPolicy"
    for (role, path), before in zip(items_with_paths(spec, "roles", "spec"), old["roles"], strict=True):
        for field in ("metadata", "spec.networkConfig", "spec.startupPolicy"):
            if dig(role, *field.split(".")) != dig(before, *field.split(".")):
                yield f"{path}.{field}"


VALIDATION = Validation(validate_disaggregated_set, name=dns1035_label_problem, normalize=_prune_templates)
