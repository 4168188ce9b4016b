"""Pods that count as ready only because nothing has yet had time to go wrong."""

from covey.api.objects import Obj, dig, parse_time
from covey.api.pods import container_statuses

#: How long a wait watches them. A kubelet looks once a second, so it seldom reports as ready a
#: container that exits at once.
PROBATION = 0.25
_PROBES = ("readinessProbe", "startupProbe")


def is_unproven(pod: Obj, now: float) -> bool:
    """Whether a container has only just started, and no probe vouches for it."""
    unprobed = {c["name"] for c in pod["spec"]["containers"] if c.keys().isdisjoint(_PROBES)}
    return any(
        status["name"] in unprobed
        and "containerID" in status  # a simulated container has none
        and (started := dig(status, "state", "running", "startedAt"))
        and now < parse_time(started) + 1 + PROBATION  # the time is cut to whole seconds
        for status in container_statuses(pod)
    )
