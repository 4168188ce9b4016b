"""Writes the partitions' nftables rules in the router's namespace."""

from collections.abc import Sequence
from functools import partial

from covey.faults.enforcer import Enforcer, Host
from covey.faults.partition.nft_script import render
from covey.faults.partition.planner import PartitionFault
from covey.faults.pod_index import PodIndex
from covey.faults.side_table import SideTable


class PartitionEnforcer(Enforcer[PartitionFault]):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._table = SideTable(host.router, "covey_faults")

    async def sync(self, faults: Sequence[PartitionFault], index: PodIndex) -> None:
        await self._table.sync(faults, index, partial(render, faults))
