"""Validates Node objects."""

from covey.api.kinds.loader import Validation
from covey.api.kinds.pod.scheduling_validation import TAINT_EFFECTS
from covey.api.objects import Obj
from covey.api.validation.formats import cidr_problem
from covey.api.validation.metadata import key_problem, value_problem
from covey.api.validation.report import Report, each


def _check_capacity(status: Obj, report: Report) -> None:
    for field in ("capacity", "allocatable"):
        for name, amount in status.get(field, {}).items():
            if str(amount).startswith("-"):
                report.invalid(f"status.{field}.{name}", amount, "must be greater than or equal to 0")


def check_node(node: Obj, _: Obj | None, report: Report) -> None:
    _check_capacity(node["status"], report)
    report.optional(node["spec"], "podCIDR", "spec", cidr_problem)
    seen: set[str] = set()
    for taint, path in each(node["spec"], "taints", "spec"):
        report.text(f"{path}.key", taint["key"], key_problem)
        report.optional(taint, "value", path, value_problem)
        report.choice(taint, "effect", path, TAINT_EFFECTS)
        report.distinct(seen, f"{taint['key']}:{taint['effect']}", path)


VALIDATION = Validation(check_node, status=_check_capacity)
