"""A Deployment's status, which `kubectl rollout status` and helm read."""

from collections.abc import Sequence

from covey.api.objects import Obj, condition_of, dig, format_time, name_of, parse_time, set_condition
from covey.controllers.deployment.rollout import RolloutLimits

_NO_DEADLINE = 2**31 - 1
_COMPLETE, _TIMED_OUT, _PAUSED = "NewReplicaSetAvailable", "ProgressDeadlineExceeded", "DeploymentPaused"
_AVAILABILITY = {
    True: ("True", "MinimumReplicasAvailable", "Deployment has minimum availability."),
    False: ("False", "MinimumReplicasUnavailable", "Deployment does not have minimum availability."),
}
_Condition = tuple[str, str, str]  # status, reason, message


def status_of(deployment: Obj, sets: Sequence[Obj], new: Obj | None, now: float) -> tuple[Obj, float | None]:
    """The status, and when the rollout's deadline falls."""

    def total(field: str, among: Sequence[Obj] = sets) -> int:
        return sum(dig(each, "status", field, default=0) for each in among)

    limits, available = RolloutLimits.of(deployment), total("availableReplicas")
    counts = {
        "observedGeneration": deployment["metadata"].get("generation"),
        "replicas": total("replicas"),
        "updatedReplicas": total("replicas", [new] if new else []),
        "readyReplicas": total("readyReplicas"),
        "availableReplicas": available,
        "unavailableReplicas": max(0, sum(each["spec"].get("replicas", 1) for each in sets) - available),
        "collisionCount": dig(deployment, "status", "collisionCount"),
    }
    status = {field: count for field, count in counts.items() if count}
    conditions = dig(deployment, "status", "conditions", default=[])
    enough = available >= limits.replicas - limits.unavailable
    conditions = _with_condition(conditions, "Available", _AVAILABILITY[enough], now)
    seconds = deployment["spec"].get("progressDeadlineSeconds", _NO_DEADLINE)
    if seconds == _NO_DEADLINE:
        return {**status, "conditions": [c for c in conditions if c["type"] != "Progressing"]}, None
    if values := _progress(deployment, status, new, seconds, now):
        conditions = _with_condition(
            conditions, "Progressing", values, now, touch=values[1] == "ReplicaSetUpdated"
        )
    status["conditions"] = conditions
    return status, _deadline(condition_of({"status": status}, "Progressing"), seconds)


def is_complete(deployment: Obj, status: Obj) -> bool:
    replicas = deployment["spec"].get("replicas", 1)
    return all(
        status.get(field, 0) == replicas for field in ("replicas", "updatedReplicas", "availableReplicas")
    )


def _deadline(progressing: Obj | None, seconds: int) -> float | None:
    if not progressing or progressing.get("reason") in (_COMPLETE, _TIMED_OUT, _PAUSED):
        return None
    since = progressing.get("lastUpdateTime")
    # Stamps drop the fraction of a second, and a deadline must never fall early.
    return parse_time(since) + seconds + 1 if since else None


def _progress(deployment: Obj, status: Obj, new: Obj | None, seconds: int, now: float) -> _Condition | None:
    """Returns the new Progressing condition, or None to leave it as it is."""
    before = condition_of(deployment, "Progressing")
    reason = dig(before, "reason")
    if deployment["spec"].get("paused"):
        return None if reason == _TIMED_OUT else ("Unknown", _PAUSED, "Deployment is paused")
    if reason == _PAUSED:
        return "Unknown", "DeploymentResumed", "Deployment is resumed"
    subject = f'ReplicaSet "{name_of(new)}"' if new else f'Deployment "{name_of(deployment)}"'
    if new and is_complete(deployment, status):
        return "True", _COMPLETE, f"{subject} has successfully progressed."
    if new and subject not in dig(before, "message", default="") and reason != "DeploymentResumed":
        return "True", "ReplicaSetUpdated", f"{subject} is progressing."
    if reason == _COMPLETE and status.get("replicas") == status.get("updatedReplicas"):
        return None  # the deadline does not apply to pods that fail after the rollout
    if reason == _COMPLETE or _has_progressed(deployment.get("status") or {}, status):
        return "True", "ReplicaSetUpdated", f"{subject} is progressing."
    if (deadline := _deadline(before, seconds)) and deadline <= now:
        return "False", _TIMED_OUT, f"{subject} has timed out progressing."
    return None


def _has_progressed(before: Obj, after: Obj) -> bool:
    def outdated(status: Obj) -> int:
        return int(status.get("replicas", 0) - status.get("updatedReplicas", 0))

    rising = ("updatedReplicas", "readyReplicas", "availableReplicas")
    return outdated(after) < outdated(before) or any(after.get(f, 0) > before.get(f, 0) for f in rising)


def _with_condition(
    conditions: list[Obj], kind: str, values: _Condition, now: float, touch: bool = False
) -> list[Obj]:
    condition = {"type": kind, **dict(zip(("status", "reason", "message"), values, strict=True))}
    if not touch and any(condition.items() <= each.items() for each in conditions):
        return conditions
    return set_condition(conditions, {**condition, "lastUpdateTime": format_time(now)}, now)
