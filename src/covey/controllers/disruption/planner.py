"""Computes a PodDisruptionBudget's `disruptionsAllowed`, which the API server checks on eviction."""

from collections.abc import Mapping, Sequence

from covey.api.objects import Obj, dig, is_terminating, name_of, parse_time, set_condition
from covey.api.pods import is_ready
from covey.api.quantities import scaled_count
from covey.api.resources import PDBS
from covey.reconcile.actions import Action, Plan, RecordEvent, set_status

# An eviction that was granted and has not become a deletion by then is taken to have failed.
_EVICTION_SECONDS = 120


def needs_scales(budget: Obj) -> bool:
    """Only a plain count for `minAvailable` can do without knowing how many pods there should be."""
    spec = budget.get("spec") or {}
    return "maxUnavailable" in spec or isinstance(spec.get("minAvailable"), str)


def plan_budget(budget: Obj, pods: Sequence[Obj], scales: Mapping[str, int], now: float) -> Plan:
    """`scales` holds the replica count of each workload that the pods belong to."""
    spec = budget.get("spec") or {}
    expected = sum(scales.values()) if needs_scales(budget) else len(pods) if "minAvailable" in spec else 0
    if "maxUnavailable" in spec:
        desired = max(0, expected - scaled_count(spec["maxUnavailable"], expected, round_up=True))
    else:
        desired = scaled_count(spec.get("minAvailable", 0), expected, round_up=True)
    staying = {name_of(pod): pod for pod in pods if not is_terminating(pod)}
    granted = dig(budget, "status", "disruptedPods", default={})
    expiries = {name: parse_time(at) + _EVICTION_SECONDS for name, at in granted.items() if name in staying}
    pending = {name: at for name, at in expiries.items() if at > now}
    healthy = sum(is_ready(pod) and name not in pending for name, pod in staying.items())
    allowed = max(0, healthy - desired) if expected > 0 else 0
    status: Obj = {
        "currentHealthy": healthy,
        "desiredHealthy": desired,
        "expectedPods": expected,
        "disruptionsAllowed": allowed,
        "observedGeneration": budget["metadata"].get("generation", 1),
        "conditions": _conditions(budget, "SufficientPods" if allowed else "InsufficientPods", "", now),
    }
    if pending:
        status["disruptedPods"] = {name: granted[name] for name in pending}
    actions = set_status(PDBS, budget, status)
    if not pods:
        actions.append(RecordEvent(budget, "NoPods", "No matching pods found", once=True))
    return Plan(actions, min(pending.values(), default=None))


def fail_safe(budget: Obj, cause: str, now: float) -> Plan:
    """Allows no disruptions when the expected number of pods is unknown, as upstream's `failSafe` does."""
    counts = dict.fromkeys(("currentHealthy", "desiredHealthy", "expectedPods"), 0)
    status = {**counts, **budget.get("status", {}), "disruptionsAllowed": 0}
    status["conditions"] = _conditions(budget, "SyncFailed", cause, now)
    message = f"Failed to calculate the number of expected pods: {cause}"
    event: Action = RecordEvent(budget, "CalculateExpectedPodCountFailed", message, warning=True, once=True)
    return Plan([*set_status(PDBS, budget, status), event])


def _conditions(budget: Obj, reason: str, message: str, now: float) -> list[Obj]:
    condition = {
        "type": "DisruptionAllowed",
        "status": str(reason == "SufficientPods"),
        "reason": reason,
        "message": message,
        "observedGeneration": budget["metadata"].get("generation", 1),
    }
    return set_condition(dig(budget, "status", "conditions"), condition, now)
