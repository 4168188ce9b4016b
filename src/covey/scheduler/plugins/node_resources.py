"""Rejects nodes that lack room for a pod's requests: upstream's NodeResourcesFit plugin."""

from math import inf

from covey.api.well_known import GPU
from covey.scheduler.cache import SchedulerCache
from covey.scheduler.node_constraints import NodeMatches
from covey.scheduler.node_info import NodeInfo, Rejections
from covey.scheduler.pod_info import PodInfo

#: Unless a node states a capacity, these resources are unlimited on it and all others are absent.
_UNLIMITED = frozenset({"cpu", "memory", "ephemeral-storage"})


def filter_nodes(pod: PodInfo, nodes: list[NodeInfo], cache: SchedulerCache, _: NodeMatches) -> Rejections:
    for node in nodes:
        if (
            "pods" in node.allocatable
            and cache.pods_per_node.get(node.name, 0) >= node.allocatable["pods"] // 1000
        ):
            yield node.name, "Too many pods"
    for resource, amount in pod.requests:
        requested, default = cache.requested.get(resource, {}), inf if resource in _UNLIMITED else 0
        host = cache.node_with_host_gpus() if resource == GPU else None
        host_lacks = host is not None and sum(requested.values()) + amount > host.allocatable.get(GPU, 0)
        for node in nodes:
            if host_lacks or requested.get(node.name, 0) + amount > node.allocatable.get(resource, default):
                yield node.name, f"Insufficient {resource}"
