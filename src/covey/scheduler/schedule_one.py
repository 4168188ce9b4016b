"""Chooses one pod's node by filtering and then scoring, as upstream's `schedulePod` does."""

from collections import Counter
from dataclasses import dataclass

from covey.api.well_known import GPU
from covey.scheduler.cache import SchedulerCache
from covey.scheduler.framework import has_preferences, run_filters, top_scoring
from covey.scheduler.node_constraints import NodeConstraints
from covey.scheduler.node_info import NodeInfo
from covey.scheduler.plugins import selector_spread, volumes
from covey.scheduler.plugins.volume_binding import VolumeBinding
from covey.scheduler.pod_info import PodInfo

#: Up to this many nodes, a scan costs less than keeping them sorted.
_MAX_SCANNED = 64


@dataclass(frozen=True, slots=True)
class FitError:
    """Explains why no node fits. It is returned, not raised."""

    message: str
    #: The reasons that adding or removing another pod could resolve.
    resolvable: frozenset[str] = frozenset()


def schedule_pod(
    pod: PodInfo,
    constraints: NodeConstraints,
    claims: volumes.Claims,
    cache: SchedulerCache,
    binding: VolumeBinding | None = None,
) -> str | FitError:
    """Returns the name of the best node that fits, preferring the node where a claim was last used."""
    if not cache.nodes:
        return FitError("no nodes available to schedule pods")
    none_of = f"0/{len(cache.nodes)} nodes are available"
    if problem := (binding.problem if binding else volumes.unusable_claim(claims)):
        return FitError(f"{none_of}: {problem}.")
    node_matches = cache.node_matches(constraints)
    if not (claims or binding) and (node := _first_choice(pod, constraints, cache)):
        return node.name
    if volumes.has_claim_in_use(pod, claims, cache):
        nodes, reasons = list[NodeInfo](), [volumes.CLAIM_IN_USE] * len(node_matches.feasible)
    else:
        nodes, reasons = run_filters(pod, node_matches.feasible, cache, node_matches, binding)
    if not nodes:
        counts = Counter(node_matches.rejections + reasons)
        summary = ", ".join(sorted(f"{count} {reason}" for reason, count in counts.items()))
        if f"Insufficient {GPU}" in counts and (host := cache.node_with_host_gpus()):
            summary += f". {host.host_gpus}"  # or each node would seem to have GPUs to spare
        return FitError(f"{none_of}: {summary}.", frozenset(reasons))
    nodes = top_scoring(pod, volumes.prefer_selected_nodes(claims, nodes), cache, node_matches)
    return selector_spread.least_crowded(pod, nodes, cache).name


def _first_choice(pod: PodInfo, constraints: NodeConstraints, cache: SchedulerCache) -> NodeInfo | None:
    """Where nothing scores the nodes, the least crowded wins if it fits, so no other needs filtering."""
    node_matches = cache.node_matches(constraints)
    if len(node_matches.feasible) <= _MAX_SCANNED or has_preferences(pod, cache, node_matches):
        return None
    node = selector_spread.least_crowded_feasible(pod, constraints, cache)
    fitting, _ = run_filters(pod, [node], cache, node_matches, None)
    return node if fitting else None
