"""Keeps nodes sorted by how crowded they are, so that the least crowded is found without a scan."""

from bisect import bisect_left, insort
from collections.abc import Mapping, Sequence

from covey.scheduler.indexes import adjust
from covey.scheduler.node_info import NodeInfo

_Rank = tuple[int, int, int]  # siblings, pods, and the position in the list of nodes


class NodeRanking:
    """Sorts each zone's nodes by the pods of one controller (siblings), then by all pods, then as listed.

    It holds for one set of nodes. `refresh` reads the counts of those that were marked stale.
    """

    def __init__(self, nodes: Sequence[NodeInfo], all_nodes: Mapping[str, NodeInfo]) -> None:
        self._nodes, self._all_nodes = nodes, all_nodes
        self._ranks: dict[str, _Rank] = {}
        self._zones: dict[str, list[_Rank]] = {}
        for position, node in enumerate(nodes):
            self._ranks[node.name] = rank = (0, 0, position)
            self._zones.setdefault(node.zone, []).append(rank)
        self._siblings: dict[str, int] = {}
        #: Includes the siblings on nodes that are not ranked.
        self.siblings_by_zone: dict[str, int] = {}
        self.stale: set[str] = set()

    def refresh(self, siblings: Mapping[str, int], pods: Mapping[str, int]) -> None:
        for name in self.stale:
            if (node := self._all_nodes.get(name)) is None:
                continue
            if gained := siblings.get(name, 0) - self._siblings.get(name, 0):
                adjust(self._siblings, name, gained)
                adjust(self.siblings_by_zone, node.zone, gained)
            if old := self._ranks.get(name):
                ranks = self._zones[node.zone]
                del ranks[bisect_left(ranks, old)]
                self._ranks[name] = new = (siblings.get(name, 0), pods.get(name, 0), old[2])
                insort(ranks, new)
        self.stale = set()

    def shortlist(self, passed_over: Mapping[str, int]) -> list[NodeInfo]:
        """Returns each zone's best nodes, up to the first that is not in `passed_over`, in listed order."""
        positions = []
        for ranks in self._zones.values():
            for _, _, position in ranks:
                positions.append(position)
                if self._nodes[position].name not in passed_over:
                    break
        return [self._nodes[position] for position in sorted(positions)]
