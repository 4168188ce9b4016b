"""StatefulSets, Deployments, ReplicaSets and disruption budgets."""

import re

from covey.api.burst_annotation import Burst
from covey.api.kinds.pod.validation import check_template
from covey.api.kinds.pod.volume_validation import check_claim_templates
from covey.api.names import BURST, BURST_ALPHA
from covey.api.objects import Obj, annotations_of, name_of
from covey.api.validation.metadata import check_selector, check_template_selector, label_name_problem
from covey.api.validation.report import Report

MAX_LABEL = 63
#: Each pod is labelled `controller-revision-hash: <name>-<hash>`, and a hash takes up to 10 characters.
MAX_STATEFUL_SET_NAME = MAX_LABEL - 11
_MUTABLE_IN_STATEFUL_SET = (
    *("replicas", "ordinals", "template", "updateStrategy", "revisionHistoryLimit"),
    *("persistentVolumeClaimRetentionPolicy", "minReadySeconds"),
)
_ZERO = re.compile(r"0+%?")


def check_burst(obj: Obj, report: Report) -> None:
    annotations = annotations_of(obj)
    for key in (BURST, BURST_ALPHA):
        try:
            Burst(annotations.get(key, "all"))
        except ValueError as error:
            report.invalid(f"metadata.annotations[{key}]", annotations[key], str(error))
    if BURST in annotations and annotations.get(BURST_ALPHA, annotations[BURST]) != annotations[BURST]:
        report.warn(f"metadata.annotations[{BURST_ALPHA}]", f"ignored, because {BURST} is set")


def check_count_or_percent(parent: Obj, field: str, path: str, report: Report, *, cap: bool = True) -> None:
    value = parent.get(field, 0)
    if isinstance(value, int):
        report.at_least(parent, field, path)
    elif not re.fullmatch(r"[0-9]{1,9}%", value):
        report.invalid(
            f"{path}.{field}", value, "a valid percent string must be a numeric string followed by '%'"
        )
    elif cap and int(value[:-1]) > 100:
        report.invalid(f"{path}.{field}", value, "must not be greater than 100%")


def _is_zero(value: int | str) -> bool:
    return bool(_ZERO.fullmatch(str(value)))


def _check_replicated(spec: Obj, noun: str, report: Report, claims: frozenset[str] = frozenset()) -> None:
    for field in ("replicas", "minReadySeconds"):
        report.at_least(spec, field, "spec")
    check_template_selector(spec, noun, report)
    check_template(spec["template"], "spec.template", report, claims=claims)


def check_stateful_set(obj: Obj, old: Obj | None, report: Report) -> None:
    spec = obj["spec"]
    if len(name_of(obj)) > MAX_STATEFUL_SET_NAME:
        why = f"the controller-revision-hash label of its pods adds 11 to it and cannot exceed {MAX_LABEL}"
        report.invalid(
            "metadata.name", name_of(obj), f"must be no more than {MAX_STATEFUL_SET_NAME} characters: {why}"
        )
    check_burst(obj, report)
    # The controller overwrites these two, so Kubernetes lets anything stand in them.
    pod = {
        field: value
        for field, value in spec["template"]["spec"].items()
        if field not in ("hostname", "subdomain")
    }
    judged = {**spec, "template": {**spec["template"], "spec": pod}}
    _check_replicated(judged, "statefulset", report, check_claim_templates(spec, "spec", report))
    if spec["serviceName"]:
        report.optional(spec, "serviceName", "spec", label_name_problem)
    if (policy := spec["podManagementPolicy"]) not in ("OrderedReady", "Parallel"):
        report.invalid("spec.podManagementPolicy", policy, "must be 'OrderedReady' or 'Parallel'")
    report.at_least(spec.get("ordinals", {}), "start", "spec.ordinals")
    for field in ("whenDeleted", "whenScaled"):
        retention = "persistentVolumeClaimRetentionPolicy"
        report.choice(spec[retention], field, f"spec.{retention}", ("Retain", "Delete"))
    _check_update_strategy(spec["updateStrategy"], report)
    if old and any(
        spec.get(f) != old["spec"].get(f) for f in {*spec, *old["spec"]} - {*_MUTABLE_IN_STATEFUL_SET}
    ):
        *others, last = (f"'{field}'" for field in _MUTABLE_IN_STATEFUL_SET)
        detail = (
            f"updates to statefulset spec for fields other than {', '.join(others)} and {last} are forbidden"
        )
        report.forbidden("spec", detail)


def _check_update_strategy(strategy: Obj, report: Report) -> None:
    rolling, path = strategy.get("rollingUpdate", {}), "spec.updateStrategy.rollingUpdate"
    if strategy["type"] not in ("RollingUpdate", "OnDelete"):
        report.invalid("spec.updateStrategy", strategy, "must be 'RollingUpdate' or 'OnDelete'")
    elif strategy["type"] == "OnDelete" and "rollingUpdate" in strategy:
        report.invalid(path, rolling, "only allowed for updateStrategy 'RollingUpdate'")
    report.at_least(rolling, "partition", path)
    if "maxUnavailable" in rolling:
        check_count_or_percent(rolling, "maxUnavailable", path, report)
        if _is_zero(rolling["maxUnavailable"]):
            report.invalid(f"{path}.maxUnavailable", rolling["maxUnavailable"], "cannot be 0")
        gate = "Kubernetes 1.34 drops this field unless the MaxUnavailableStatefulSet feature gate is on"
        report.warn(f"{path}.maxUnavailable", f"covey honours it, but {gate}")


def check_replica_set(obj: Obj, old: Obj | None, report: Report) -> None:
    _check_replicated(obj["spec"], "deployment", report)
    if old:
        report.immutable(obj["spec"], old["spec"], "selector", "spec")


def check_deployment(obj: Obj, old: Obj | None, report: Report) -> None:
    check_replica_set(obj, old, report)
    spec, strategy = obj["spec"], obj["spec"]["strategy"]
    report.at_least(spec, "revisionHistoryLimit", "spec")
    if (deadline := spec["progressDeadlineSeconds"]) <= spec.get("minReadySeconds", 0):
        report.invalid("spec.progressDeadlineSeconds", deadline, "must be greater than minReadySeconds")
    report.choice(strategy, "type", "spec.strategy", ("Recreate", "RollingUpdate"))
    rolling, path = strategy.get("rollingUpdate"), "spec.strategy.rollingUpdate"
    if strategy["type"] == "Recreate" and rolling is not None:
        report.forbidden(path, "may not be specified when strategy `type` is 'Recreate'")
    elif strategy["type"] == "RollingUpdate":
        check_count_or_percent(rolling, "maxUnavailable", path, report)
        check_count_or_percent(rolling, "maxSurge", path, report, cap=False)
        if _is_zero(rolling["maxUnavailable"]) and _is_zero(rolling["maxSurge"]):
            report.invalid(
                f"{path}.maxUnavailable", rolling["maxUnavailable"], "may not be 0 when `maxSurge` is 0"
            )


def check_daemon_set(obj: Obj, old: Obj | None, report: Report) -> None:
    _check_replicated(obj["spec"], "daemonset", report)
    if old:
        report.immutable(obj["spec"], old["spec"], "selector", "spec")


def check_budget(obj: Obj, _: Obj | None, report: Report) -> None:
    spec = obj["spec"]
    if "minAvailable" in spec and "maxUnavailable" in spec:
        report.invalid("spec", spec, "minAvailable and maxUnavailable cannot be both set")
    for field in ("minAvailable", "maxUnavailable"):
        check_count_or_percent(spec, field, "spec", report)
    check_selector(spec.get("selector", {}), "spec.selector", report)
    report.choice(spec, "unhealthyPodEvictionPolicy", "spec", ("AlwaysAllow", "IfHealthyBudget"))


def check_revision(obj: Obj, old: Obj | None, report: Report) -> None:
    report.needs(obj, "data", "")
    report.at_least(obj, "revision", "")
    if old:
        report.immutable(obj, old, "data", "")
