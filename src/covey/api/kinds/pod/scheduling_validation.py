"""Validates a pod's affinity, topology spread constraints, tolerations and scheduling gates."""

from collections.abc import Callable

from covey.api.objects import Obj
from covey.api.validation.metadata import (
    key_problem,
    label_name_problem,
    validate_labels,
    validate_requirement,
    validate_selector,
    value_problem,
)
from covey.api.validation.report import Report, items_with_paths

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
TAINT_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")


def validate_scheduling(spec: Obj, path: str, report: Report) -> None:
    validate_labels(spec.get("nodeSelector", {}), f"{path}.nodeSelector", report)
    for kind, affinity in spec.get("affinity", {}).items():
        check = _validate_node_affinity if kind == "nodeAffinity" else _validate_pod_affinity
        check(affinity, f"{path}.affinity.{kind}", report)
    spreads: set[str] = set()
    for constraint, constraint_path in items_with_paths(spec, "topologySpreadConstraints", path):
        _validate_spread(constraint, constraint_path, report)
        identity = f"{{{constraint['topologyKey']}, {constraint['whenUnsatisfiable']}}}"
        report.check_unique(spreads, identity, f"{constraint_path}.{{topologyKey, whenUnsatisfiable}}")
    for toleration, toleration_path in items_with_paths(spec, "tolerations", path):
        _validate_toleration(toleration, toleration_path, report)
    gates: set[str] = set()
    for gate, gate_path in items_with_paths(spec, "schedulingGates", path):
        report.check_syntax(gate_path, gate["name"], key_problem)
        report.check_unique(gates, gate["name"], gate_path)


def _validate_preferences(
    affinity: Obj, field: str, validate_term: Callable[[Obj, str, Report], None], path: str, report: Report
) -> None:
    for preference, preference_path in items_with_paths(affinity, _PREFERRED, path):
        if not 1 <= preference["weight"] <= 100:
            report.invalid(f"{preference_path}.weight", preference["weight"], "must be in the range 1-100")
        validate_term(preference[field], f"{preference_path}.{field}", report)


def _validate_node_affinity(affinity: Obj, path: str, report: Report) -> None:
    if _REQUIRED in affinity:
        if not affinity[_REQUIRED]["nodeSelectorTerms"]:
            report.required(
                f"{path}.{_REQUIRED}.nodeSelectorTerms", "must have at least one node selector term"
            )
        for term, term_path in items_with_paths(
            affinity[_REQUIRED], "nodeSelectorTerms", f"{path}.{_REQUIRED}"
        ):
            _validate_node_term(term, term_path, report)
    _validate_preferences(affinity, "preference", _validate_node_term, path, report)


def _validate_node_term(term: Obj, path: str, report: Report) -> None:
    for requirement, requirement_path in items_with_paths(term, "matchExpressions", path):
        validate_requirement(requirement, requirement_path, report, ordering=True)
    for requirement, requirement_path in items_with_paths(term, "matchFields", path):
        if requirement["key"] != "metadata.name":
            report.invalid(f"{requirement_path}.key", requirement["key"], "not a valid field selector key")
        if requirement["operator"] not in ("In", "NotIn"):
            report.invalid(
                f"{requirement_path}.operator", requirement["operator"], "not a valid selector operator"
            )
        elif len(requirement.get("values", ())) != 1:
            detail = "must be only one value when `operator` is 'In' or 'NotIn' for node field selector"
            report.required(f"{requirement_path}.values", detail)


def _validate_pod_affinity(affinity: Obj, path: str, report: Report) -> None:
    for term, term_path in items_with_paths(affinity, _REQUIRED, path):
        _validate_pod_term(term, term_path, report)
    _validate_preferences(affinity, "podAffinityTerm", _validate_pod_term, path, report)


def _validate_pod_term(term: Obj, path: str, report: Report) -> None:
    report.check_required(term, "topologyKey", path, key_problem)
    validate_selector(term.get("labelSelector", {}), f"{path}.labelSelector", report)
    validate_selector(term.get("namespaceSelector", {}), f"{path}.namespaceSelector", report)
    for namespace in term.get("namespaces", ()):
        report.check_syntax(f"{path}.namespace", namespace, label_name_problem)
    for field in ("matchLabelKeys", "mismatchLabelKeys"):
        if field in term and "labelSelector" not in term:
            report.forbidden(f"{path}.{field}", "must not be specified when labelSelector is not set")
        for key, key_path in items_with_paths(term, field, path):
            report.check_syntax(key_path, key, key_problem)


def _validate_spread(constraint: Obj, path: str, report: Report) -> None:
    _validate_pod_term(constraint, path, report)
    for field in ("maxSkew", "minDomains"):
        if constraint.get(field, 1) < 1:
            report.invalid(f"{path}.{field}", constraint[field], "must be greater than zero")
    report.check_enum(constraint, "whenUnsatisfiable", path, ("DoNotSchedule", "ScheduleAnyway"))
    if "minDomains" in constraint and constraint["whenUnsatisfiable"] != "DoNotSchedule":
        detail = "can only use minDomains if whenUnsatisfiable=DoNotSchedule"
        report.invalid(f"{path}.minDomains", constraint["minDomains"], detail)
    for field in ("nodeAffinityPolicy", "nodeTaintsPolicy"):
        report.check_enum(constraint, field, path, ("Honor", "Ignore"))


def _validate_toleration(toleration: Obj, path: str, report: Report) -> None:
    operator = toleration.get("operator", "")
    report.check_optional(toleration, "key", path, key_problem)
    report.check_optional(toleration, "value", path, value_problem)
    report.check_enum(toleration, "operator", path, ("Equal", "Exists"))
    report.check_enum(toleration, "effect", path, TAINT_EFFECTS)
    if "key" not in toleration and operator != "Exists":
        report.invalid(f"{path}.operator", operator, "operator must be Exists when `key` is empty")
    if "value" in toleration and operator == "Exists":
        report.invalid(
            f"{path}.operator", toleration["value"], "value must be empty when `operator` is 'Exists'"
        )
    if "tolerationSeconds" in toleration and toleration.get("effect") != "NoExecute":
        detail = "effect must be 'NoExecute' when `tolerationSeconds` is set"
        report.invalid(f"{path}.effect", toleration.get("effect", ""), detail)
