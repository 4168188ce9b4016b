"""Writes the partitions' nftables rules in the router's namespace."""

from collections.abc import Sequence

from covey.api.cluster_state import ClusterState
from covey.faults.enforcer import Enforcer
from covey.faults.partition.nft_script import render
from covey.faults.partition.planner import Cut, PartitionFault, cuts
from covey.linux.net.nftables import run_nft


class PartitionEnforcer(Enforcer[PartitionFault]):
    _in_force: tuple[Cut, ...] = ()

    async def sync(self, faults: Sequence[PartitionFault], state: ClusterState) -> None:
        wanted = tuple(cuts(faults, state))
        if wanted != self._in_force:
            await run_nft(self.router, render(wanted))
            self._in_force = wanted
