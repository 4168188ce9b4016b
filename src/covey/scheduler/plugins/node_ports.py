"""Rejects nodes where a `hostPort` is taken: upstream's NodePorts plugin."""

from covey.scheduler.cache import SchedulerCache
from covey.scheduler.node_constraints import NodeMatches
from covey.scheduler.node_info import NodeInfo, Rejections
from covey.scheduler.pod_info import PodInfo


def filter_nodes(pod: PodInfo, nodes: list[NodeInfo], cache: SchedulerCache, _: NodeMatches) -> Rejections:
    if pod.ports:
        taken = {node for node, port in cache.ports if any(map(port.conflicts_with, pod.ports))}
        for node in nodes:
            if node.name in taken:
                yield node.name, "node(s) didn't have free ports for the requested pod ports"
