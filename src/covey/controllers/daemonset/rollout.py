"""Which nodes a DaemonSet's rolling update turns to next."""

from collections.abc import Sequence
from dataclasses import dataclass

from covey.api.objects import Obj
from covey.api.quantities import scaled_count


@dataclass(frozen=True, slots=True)
class NodePods:
    """One node's pods of the latest revision and of older ones, terminating ones left out."""

    node: str
    new: int = 0
    old: int = 0
    #: Whether the old pod is available or, where there is none, the new one.
    available: bool = False


def limits_of(strategy: Obj, wanted: int) -> tuple[int, int]:
    """Returns maxSurge and maxUnavailable as counts. Both round up."""
    rolling = strategy.get("rollingUpdate", {}) if strategy["type"] == "RollingUpdate" else {}
    surge, unavailable = (
        scaled_count(rolling.get(field, 0), wanted, round_up=True) for field in ("maxSurge", "maxUnavailable")
    )
    return surge, unavailable if surge else max(unavailable, 1)


def nodes_to_replace(nodes: Sequence[NodePods], max_unavailable: int) -> list[str]:
    """Without surge: where the old pod is deleted. An unavailable one costs nothing, so it always is."""
    unavailable = sum(each.new + each.old != 1 or not each.available for each in nodes)
    return _outdated(nodes, max_unavailable - unavailable)


def nodes_to_surge(nodes: Sequence[NodePods], max_surge: int) -> list[str]:
    """With surge: where a new pod starts beside the old one. Beside an unavailable one, it always does."""
    return _outdated(nodes, max_surge - sum(each.new + each.old > 1 for each in nodes))


def _outdated(nodes: Sequence[NodePods], room: int) -> list[str]:
    outdated = [each for each in nodes if (each.new, each.old) == (0, 1)]
    healthy = [each.node for each in outdated if each.available]
    return [each.node for each in outdated if not each.available] + healthy[: max(0, room)]
