"""Validates StatefulSet objects."""

from covey.api.burst_annotation import Burst
from covey.api.kinds.loader import Validation
from covey.api.kinds.persistentvolumeclaim.validation import validate_claim_templates
from covey.api.kinds.replicaset.validation import validate_replicated_spec
from covey.api.objects import Obj, annotations_of, name_of
from covey.api.validation.int_or_percent import is_zero, validate_count_or_percent
from covey.api.validation.metadata import label_name_problem
from covey.api.validation.report import Report
from covey.api.well_known import BURST, BURST_ALPHA

MAX_LABEL = 63
#: Each pod is labelled `controller-revision-hash: <name>-<hash>`, and a hash takes up to 10 characters.
MAX_STATEFUL_SET_NAME = MAX_LABEL - 11
_MUTABLE_IN_STATEFUL_SET = (
    *("replicas", "ordinals", "template", "updateStrategy", "revisionHistoryLimit"),
    *("persistentVolumeClaimRetentionPolicy", "minReadySeconds"),
)


def validate_burst(obj: Obj, report: Report) -> None:
    annotations = annotations_of(obj)
    for key in (BURST, BURST_ALPHA):
        try:
            Burst(annotations.get(key, "all"))
        except ValueError as error:
            report.invalid(f"metadata.annotations[{key}]", annotations[key], str(error))
    if BURST in annotations and annotations.get(BURST_ALPHA, annotations[BURST]) != annotations[BURST]:
        report.warn(f"metadata.annotations[{BURST_ALPHA}]", f"ignored, because {BURST} is set")


def validate_stateful_set(obj: Obj, old: Obj | None, report: Report) -> None:
    spec = obj["spec"]
    if len(name_of(obj)) > MAX_STATEFUL_SET_NAME:
        why = f"the controller-revision-hash label of its pods adds 11 to it and cannot exceed {MAX_LABEL}"
        report.invalid(
            "metadata.name", name_of(obj), f"must be no more than {MAX_STATEFUL_SET_NAME} characters: {why}"
        )
    validate_burst(obj, report)
    # The controller overwrites these two, so Kubernetes does not validate them.
    pod = {
        field: value
        for field, value in spec["template"]["spec"].items()
        if field not in ("hostname", "subdomain")
    }
    validated = {**spec, "template": {**spec["template"], "spec": pod}}
    validate_replicated_spec(validated, "statefulset", report, validate_claim_templates(spec, "spec", report))
    if spec["serviceName"]:
        report.check_optional(spec, "serviceName", "spec", label_name_problem)
    if (policy := spec["podManagementPolicy"]) not in ("OrderedReady", "Parallel"):
        report.invalid("spec.podManagementPolicy", policy, "must be 'OrderedReady' or 'Parallel'")
    report.check_minimum(spec.get("ordinals", {}), "start", "spec.ordinals")
    for field in ("whenDeleted", "whenScaled"):
        retention = "persistentVolumeClaimRetentionPolicy"
        report.check_enum(spec[retention], field, f"spec.{retention}", ("Retain", "Delete"))
    _validate_update_strategy(spec["updateStrategy"], report)
    if old and any(
        spec.get(f) != old["spec"].get(f) for f in {*spec, *old["spec"]} - {*_MUTABLE_IN_STATEFUL_SET}
    ):
        *others, last = (f"'{field}'" for field in _MUTABLE_IN_STATEFUL_SET)
        detail = (
            f"updates to statefulset spec for fields other than {', '.join(others)} and {last} are forbidden"
        )
        report.forbidden("spec", detail)


def _validate_update_strategy(strategy: Obj, report: Report) -> None:
    rolling, path = strategy.get("rollingUpdate", {}), "spec.updateStrategy.rollingUpdate"
    if strategy["type"] not in ("RollingUpdate", "OnDelete"):
        report.invalid("spec.updateStrategy", strategy, "must be 'RollingUpdate' or 'OnDelete'")
    elif strategy["type"] == "OnDelete" and "rollingUpdate" in strategy:
        report.invalid(path, rolling, "only allowed for updateStrategy 'RollingUpdate'")
    report.check_minimum(rolling, "partition", path)
    if "maxUnavailable" in rolling:
        validate_count_or_percent(rolling, "maxUnavailable", path, report)
        if is_zero(rolling["maxUnavailable"]):
            report.invalid(f"{path}.maxUnavailable", rolling["maxUnavailable"], "cannot be 0")
        gate = "Kubernetes 1.34 drops this field unless the MaxUnavailableStatefulSet feature gate is on"
        report.warn(f"{path}.maxUnavailable", f"covey honours it, but {gate}")


VALIDATION = Validation(validate_stateful_set, name=label_name_problem)
