"""Matches a failed pod against a Job's `podFailurePolicy`."""

from typing import NamedTuple

from covey.api.objects import Obj, condition_of, dig, key_of
from covey.api.pods import container_statuses


class PolicyMatch(NamedTuple):
    action: str  # Count, Ignore, FailIndex or FailJob
    message: str = ""


def match_failure_policy(pod: Obj, job: Obj) -> PolicyMatch:
    """Returns the action of the first rule that matches, or Count if none does."""
    for number, rule in enumerate(dig(job, "spec", "podFailurePolicy", "rules", default=())):
        if cause := _exit_code_match(pod, rule.get("onExitCodes")) or _condition_match(pod, rule):
            return PolicyMatch(rule["action"], f"{cause} matching {rule['action']} rule at index {number}")
    return PolicyMatch("Count")


def _exit_code_match(pod: Obj, wanted: Obj | None) -> str | None:
    for container in container_statuses(pod) if wanted else ():
        code, name = dig(container, "state", "terminated", "exitCode"), container["name"]
        is_listed = code in dig(wanted, "values", default=())
        applies = code and dig(wanted, "containerName", default=name) == name
        if applies and is_listed == (dig(wanted, "operator") == "In"):
            return f"Container {name} for pod {key_of(pod)} failed with exit code {code}"
    return None


def _condition_match(pod: Obj, rule: Obj) -> str | None:
    for pattern in rule.get("onPodConditions") or ():
        if dig(condition_of(pod, pattern["type"]), "status") == pattern.get("status", "True"):
            return f"Pod {key_of(pod)} has condition {pattern['type']}"
    return None
