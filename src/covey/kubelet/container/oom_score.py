"""Decides how readily the host's OOM killer picks a container, like upstream's GetContainerOOMScoreAdjust."""

from covey.api.objects import Obj
from covey.api.pod_resources import amount_of, qos_class

_GUARANTEED, _BEST_EFFORT = -997, 1000


def oom_score_adj(pod: Obj, container: Obj, host_memory: int) -> int:
    """The more memory a Burstable container requests, the later it is picked."""
    if (qos := qos_class(pod["spec"])) != "Burstable":
        return _GUARANTEED if qos == "Guaranteed" else _BEST_EFFORT
    score = 1000 - 1000 * amount_of(container, "requests", "memory") // host_memory
    return min(max(score, 1000 + _GUARANTEED), _BEST_EFFORT - 1)
