"""What the scheduler reads: affinities, spreading, tolerations, gates, and a node's taints."""

from collections.abc import Callable

from covey.api.objects import Obj
from covey.api.validation.metadata import (
    check_labels,
    check_requirement,
    check_selector,
    key_problem,
    label_name_problem,
    value_problem,
)
from covey.api.validation.report import Report, each

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
TAINT_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")


def check_placement(spec: Obj, path: str, report: Report) -> None:
    check_labels(spec.get("nodeSelector", {}), f"{path}.nodeSelector", report)
    for kind, affinity in spec.get("affinity", {}).items():
        check = _check_node_affinity if kind == "nodeAffinity" else _check_pod_affinity
        check(affinity, f"{path}.affinity.{kind}", report)
    spreads: set[str] = set()
    for constraint, constraint_path in each(spec, "topologySpreadConstraints", path):
        _check_spread(constraint, constraint_path, report)
        identity = f"{{{constraint['topologyKey']}, {constraint['whenUnsatisfiable']}}}"
        report.distinct(spreads, identity, f"{constraint_path}.{{topologyKey, whenUnsatisfiable}}")
    for toleration, toleration_path in each(spec, "tolerations", path):
        _check_toleration(toleration, toleration_path, report)
    gates: set[str] = set()
    for gate, gate_path in each(spec, "schedulingGates", path):
        report.text(gate_path, gate["name"], key_problem)
        report.distinct(gates, gate["name"], gate_path)


def _check_preferences(
    affinity: Obj, field: str, check_term: Callable[[Obj, str, Report], None], path: str, report: Report
) -> None:
    for preference, preference_path in each(affinity, _PREFERRED, path):
        if not 1 <= preference["weight"] <= 100:
            report.invalid(f"{preference_path}.weight", preference["weight"], "must be in the range 1-100")
        check_term(preference[field], f"{preference_path}.{field}", report)


def _check_node_affinity(affinity: Obj, path: str, report: Report) -> None:
    if _REQUIRED in affinity:
        if not affinity[_REQUIRED]["nodeSelectorTerms"]:
            report.required(
                f"{path}.{_REQUIRED}.nodeSelectorTerms", "must have at least one node selector term"
            )
        for term, term_path in each(affinity[_REQUIRED], "nodeSelectorTerms", f"{path}.{_REQUIRED}"):
            _check_node_term(term, term_path, report)
    _check_preferences(affinity, "preference", _check_node_term, path, report)


def _check_node_term(term: Obj, path: str, report: Report) -> None:
    for requirement, requirement_path in each(term, "matchExpressions", path):
        check_requirement(requirement, requirement_path, report, ordering=True)
    for requirement, requirement_path in each(term, "matchFields", path):
        if requirement["key"] != "metadata.name":
            report.invalid(f"{requirement_path}.key", requirement["key"], "not a valid field selector key")
        if requirement["operator"] not in ("In", "NotIn"):
            report.invalid(
                f"{requirement_path}.operator", requirement["operator"], "not a valid selector operator"
            )
        elif len(requirement.get("values", ())) != 1:
            detail = "must be only one value when `operator` is 'In' or 'NotIn' for node field selector"
            report.required(f"{requirement_path}.values", detail)


def _check_pod_affinity(affinity: Obj, path: str, report: Report) -> None:
    for term, term_path in each(affinity, _REQUIRED, path):
        _check_pod_term(term, term_path, report)
    _check_preferences(affinity, "podAffinityTerm", _check_pod_term, path, report)


def _check_pod_term(term: Obj, path: str, report: Report) -> None:
    report.needs(term, "topologyKey", path, key_problem)
    check_selector(term.get("labelSelector", {}), f"{path}.labelSelector", report)
    check_selector(term.get("namespaceSelector", {}), f"{path}.namespaceSelector", report)
    for namespace in term.get("namespaces", ()):
        report.text(f"{path}.namespace", namespace, label_name_problem)
    for field in ("matchLabelKeys", "mismatchLabelKeys"):
        if field in term and "labelSelector" not in term:
            report.forbidden(f"{path}.{field}", "must not be specified when labelSelector is not set")
        for key, key_path in each(term, field, path):
            report.text(key_path, key, key_problem)


def _check_spread(constraint: Obj, path: str, report: Report) -> None:
    _check_pod_term(constraint, path, report)
    for field in ("maxSkew", "minDomains"):
        if constraint.get(field, 1) < 1:
            report.invalid(f"{path}.{field}", constraint[field], "must be greater than zero")
    report.choice(constraint, "whenUnsatisfiable", path, ("DoNotSchedule", "ScheduleAnyway"))
    if "minDomains" in constraint and constraint["whenUnsatisfiable"] != "DoNotSchedule":
        detail = "can only use minDomains if whenUnsatisfiable=DoNotSchedule"
        report.invalid(f"{path}.minDomains", constraint["minDomains"], detail)
    for field in ("nodeAffinityPolicy", "nodeTaintsPolicy"):
        report.choice(constraint, field, path, ("Honor", "Ignore"))


def _check_toleration(toleration: Obj, path: str, report: Report) -> None:
    operator = toleration.get("operator", "")
    report.optional(toleration, "key", path, key_problem)
    report.optional(toleration, "value", path, value_problem)
    report.choice(toleration, "operator", path, ("Equal", "Exists"))
    report.choice(toleration, "effect", path, TAINT_EFFECTS)
    if "key" not in toleration and operator != "Exists":
        report.invalid(f"{path}.operator", operator, "operator must be Exists when `key` is empty")
    if "value" in toleration and operator == "Exists":
        report.invalid(
            f"{path}.operator", toleration["value"], "value must be empty when `operator` is 'Exists'"
        )
    if "tolerationSeconds" in toleration and toleration.get("effect") != "NoExecute":
        detail = "effect must be 'NoExecute' when `tolerationSeconds` is set"
        report.invalid(f"{path}.effect", toleration.get("effect", ""), detail)
