"""Allocates the chains of the proxy's table. They are made in blocks and reused, so `nft` seldom runs."""

from collections import Counter

from covey.proxy import table_layout as layout
from covey.proxy.table_layout import MIN_SLOTS, RoundRobinChain

# Without root, larger blocks would not fit in one netlink message.
_MAX_ROUND_ROBINS_PER_BLOCK = 256
_MAX_CLASSES_PER_BLOCK = 64


class ChainPool:
    """Hands out round-robin chains and client classes, and collects the scripts that create them."""

    def __init__(self, *, embedded: bool) -> None:
        base, entry = layout.base_table(embedded=embedded), layout.entry_chains(embedded=embedded)
        # A node's flushed table keeps its elements. Packets let in before every chain has its rules again
        # would fall through their class's, to the wrong tier.
        self._scripts, self._last_scripts = ([base + entry], []) if embedded else ([base], [entry])
        self._new_maps = [*layout.BASE_MAPS, layout.SERVICES, layout.fallback_name(layout.SERVICES)]
        self._new_maps += () if embedded else layout.NODE_SETS
        self._free_round_robins: dict[tuple[str, int], list[RoundRobinChain]] = {}
        self._blocks: Counter[tuple[str, int]] = Counter()
        self._free_classes: list[int] = []
        self._classes_made = 0
        self._timeouts: set[int] = set()
        self._released_round_robins: list[RoundRobinChain] = []
        self._released_classes: list[int] = []

    def allocate_round_robin(self, protocol: str, endpoints: int) -> RoundRobinChain:
        size = max(MIN_SLOTS, 1 << (endpoints - 1).bit_length())
        spare = self._free_round_robins.setdefault((protocol, size), [])
        if not spare:
            number = self._blocks[protocol, size]
            self._blocks[protocol, size] += 1
            block = f"{protocol.lower()}{size}_{number}"
            spare += [
                RoundRobinChain(protocol, size, block, i * size)
                for i in range(min(_MAX_ROUND_ROBINS_PER_BLOCK, 8 << number))
            ]
            self._scripts.append(layout.round_robin_block(spare))
            self._new_maps.append(block)
        return spare.pop()

    def allocate_class(self) -> int:
        if not self._free_classes:
            count = min(_MAX_CLASSES_PER_BLOCK, max(8, self._classes_made))
            self._free_classes += range(self._classes_made, self._classes_made + count)
            self._classes_made += count
            names = list(map(layout.class_name, self._free_classes))
            self._scripts.append("".join(map(layout.class_chain, names)))
            self._new_maps += [*names, *map(layout.fallback_name, names)]
        return self._free_classes.pop()

    def timeout_chain(self, seconds: int) -> str:
        """Returns the name of the chain that records ClientIP affinity for this long."""
        if seconds not in self._timeouts:
            self._timeouts.add(seconds)
            self._scripts.append(layout.timeout_chain(seconds))
        return layout.timeout_name(seconds)

    def release_round_robin(self, round_robin: RoundRobinChain) -> None:
        self._released_round_robins.append(round_robin)

    def release_class(self, number: int) -> None:
        self._released_classes.append(number)

    def finish_update(self) -> tuple[list[str], list[str]]:
        """Returns the scripts to run and the maps to empty.

        Released chains become free only now, so that a large update, which is applied in parts, never sends
        one Service's traffic to another.
        """
        for round_robin in self._released_round_robins:
            self._free_round_robins[round_robin.protocol, round_robin.size].append(round_robin)
        self._free_classes += self._released_classes
        work = self._scripts + self._last_scripts, self._new_maps
        self._last_scripts = []
        self._scripts, self._new_maps, self._released_round_robins, self._released_classes = [], [], [], []
        return work
