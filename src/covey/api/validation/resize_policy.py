"""Validates a container's `resizePolicy`, on create and on resize."""

from covey.api.objects import Obj
from covey.api.pod_resources import COMPUTE_RESOURCES
from covey.api.validation.report import Report, items_with_paths


def validate_resize_policy(container: Obj, path: str, restart_policy: str, report: Report) -> None:
    seen: set[str] = set()
    for policy, policy_path in items_with_paths(container, "resizePolicy", path):
        report.check_unique(seen, policy["resourceName"], policy_path)
        report.check_enum(policy, "resourceName", policy_path, COMPUTE_RESOURCES)
        report.check_enum(policy, "restartPolicy", policy_path, ("NotRequired", "RestartContainer"))
        if restart_policy == "Never" and policy["restartPolicy"] != "NotRequired":
            detail = "must be 'NotRequired' when `restartPolicy` is 'Never'"
            report.invalid(f"{path}.resizePolicy", policy["restartPolicy"], detail)
