"""Validates Node objects."""

from covey.api.kinds.loader import Validation
from covey.api.kinds.pod.scheduling_validation import TAINT_EFFECTS
from covey.api.objects import Obj
from covey.api.validation.formats import cidr_problem
from covey.api.validation.metadata import key_problem, value_problem
from covey.api.validation.report import Report, items_with_paths


def _validate_capacity(status: Obj, report: Report) -> None:
    for field in ("capacity", "allocatable"):
        for name, amount in status.get(field, {}).items():
            if str(amount).startswith("-"):
                report.invalid(f"status.{field}.{name}", amount, "must be greater than or equal to 0")


def validate_node(node: Obj, _: Obj | None, report: Report) -> None:
    _validate_capacity(node["status"], report)
    report.check_optional(node["spec"], "podCIDR", "spec", cidr_problem)
    seen: set[str] = set()
    for taint, path in items_with_paths(node["spec"], "taints", "spec"):
        report.check_syntax(f"{path}.key", taint["key"], key_problem)
        report.check_optional(taint, "value", path, value_problem)
        report.check_enum(taint, "effect", path, TAINT_EFFECTS)
        report.check_unique(seen, f"{taint['key']}:{taint['effect']}", path)


VALIDATION = Validation(validate_node, status=_validate_capacity)
