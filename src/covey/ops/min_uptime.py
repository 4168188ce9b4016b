"""Finds pods that are Ready only because they have just started, so that `--wait` can see them crash."""

from covey.api.objects import Obj, dig, parse_time
from covey.api.pods import container_statuses

#: How long such a pod must stay Ready. Upstream's kubelet polls once a second, so it seldom reports as
#: Ready a container that exits at once.
MIN_UPTIME_SECONDS = 0.25
_PROBES = ("readinessProbe", "startupProbe")


def just_started_without_probe(pod: Obj, now: float) -> bool:
    """Return whether a container has just started and has no readiness or startup probe."""
    unprobed = {c["name"] for c in pod["spec"]["containers"] if c.keys().isdisjoint(_PROBES)}
    return any(
        status["name"] in unprobed
        and "containerID" in status  # a simulated container has none
        and (started := dig(status, "state", "running", "startedAt"))
        and now < parse_time(started) + 1 + MIN_UPTIME_SECONDS  # startedAt has whole seconds
        for status in container_statuses(pod)
    )
