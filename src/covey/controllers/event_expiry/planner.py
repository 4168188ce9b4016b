"""Chooses the Events to delete: those past their TTL, and the oldest when there are too many."""

from collections.abc import Collection

from covey.api.objects import Obj, dig, is_terminating, parse_time, resource_version_of
from covey.api.resources import EVENTS
from covey.reconcile.actions import Delete, Plan

TTL_SECONDS = 3600
MAX_EVENTS = 10_000
_SWEEP_SECONDS = 60


def plan_expiry(events: Collection[Obj], now: float, max_events: int = MAX_EVENTS) -> Plan:
    """Plans one sweep.

    A sweep reads every Event, so sweeps are kept rare: an overflow frees a tenth of the limit, and expiry
    causes at most one sweep a minute.
    """
    ordered = sorted(events, key=resource_version_of)
    excess = len(ordered) - max_events * 9 // 10 if len(ordered) > max_events else 0
    due = [(_last_seen(event) + TTL_SECONDS, event) for event in ordered[excess:]]
    expired = [*ordered[:excess], *(event for at, event in due if at <= now)]
    soonest = min((at for at, _ in due if at > now), default=None)
    return Plan(
        [Delete(EVENTS, event) for event in expired if not is_terminating(event)],
        None if soonest is None else max(soonest, now + _SWEEP_SECONDS),
    )


def _last_seen(event: Obj) -> float:
    stamps = (
        event["metadata"]["creationTimestamp"],
        event.get("lastTimestamp"),
        dig(event, "series", "lastObservedTime"),
    )
    return max(parse_time(stamp) for stamp in set(stamps) if stamp)
