"""Events go when they are old, and the oldest go early when there are too many."""

from collections.abc import Collection

from covey.api.objects import Obj, dig, parse_time, resource_version_of
from covey.api.resources import EVENTS
from covey.reconcile.actions import Delete, Plan

LIFETIME_SECONDS = 3600
MOST_EVENTS = 10_000
_SWEEP_SECONDS = 60


def plan_expiry(events: Collection[Obj], now: float, most: int = MOST_EVENTS) -> Plan:
    """A sweep reads every event, so it frees a tenth of the room, and ageing earns one a minute at most."""
    ordered = sorted(events, key=resource_version_of)
    excess = len(ordered) - most * 9 // 10 if len(ordered) > most else 0
    due = [(_last_seen(event) + LIFETIME_SECONDS, event) for event in ordered[excess:]]
    doomed = [*ordered[:excess], *(event for at, event in due if at <= now)]
    soonest = min((at for at, _ in due if at > now), default=None)
    return Plan(
        [Delete(EVENTS, event) for event in doomed],
        None if soonest is None else max(soonest, now + _SWEEP_SECONDS),
    )


def _last_seen(event: Obj) -> float:
    stamps = (
        event["metadata"]["creationTimestamp"],
        event.get("lastTimestamp"),
        dig(event, "series", "lastObservedTime"),
    )
    return max(parse_time(stamp) for stamp in set(stamps) if stamp)
