"""Puts an update into the kernel, then makes the kernel forget what the update has made wrong."""

import asyncio
from collections.abc import Set

from covey.linux.net.conntrack import Conntrack, Flow
from covey.linux.net.network_thread import NetworkThread
from covey.linux.net.nftables import Maps, run_nft
from covey.proxy.endpoint_choice import Target
from covey.proxy.service_ports import PROTOCOL_NAMES, Frontend
from covey.proxy.table_elements import Rules, Update
from covey.proxy.table_layout import SERVICES, STICKY, TABLE, unpack_sticky


class Kernel:
    def __init__(self, thread: NetworkThread) -> None:
        """Build it on `thread`."""
        self._thread = thread
        self._maps = Maps(TABLE)
        self._conntrack = Conntrack()

    def close(self) -> None:
        self._maps.close()
        self._conntrack.close()

    def has_table(self) -> bool:
        return self._maps.exists(SERVICES)

    async def apply(self, rules: Rules, departed: Set[str]) -> None:
        """`departed` are the addresses whose pod has gone, and which another may get."""
        update = rules.update()
        departed = departed if rules.has_services else frozenset()
        for script in update.scripts:
            await run_nft(self._thread, script)
        if update.changes or update.maps_to_empty or update.check_sticky or update.check_flows or departed:
            await asyncio.to_thread(self._write, rules, update, departed)

    def _write(self, rules: Rules, update: Update, departed: Set[str]) -> None:
        self._maps.apply(update.maps_to_empty, update.changes)
        if update.check_sticky or (departed and rules.has_sticky_services):
            stale = []
            for key, value in self._maps.items(STICKY):
                client, frontend, target = unpack_sticky(key, value)
                if (
                    client in departed
                    or target.ip in departed
                    or not rules.may_stick(client, frontend, target)
                ):
                    stale.append(key)
            self._maps.discard(STICKY, stale)
        if update.check_flows or departed:
            ips = {*departed, *(frontend.ip for frontend in update.check_flows)}
            self._conntrack.forget(ips, lambda flow: _is_stale(flow, rules, update.check_flows, departed))


def _is_stale(flow: Flow, rules: Rules, changed: Set[Frontend], departed: Set[str]) -> bool:
    """UDP has no end, so it moves when its endpoint drops out. TCP drains for as long as the pod lives."""
    frontend = Frontend(flow.asked[0], PROTOCOL_NAMES.get(flow.protocol, ""), flow.asked[1])
    target = Target(*flow.reached)
    if frontend in changed and not rules.may_flow(frontend, target):
        return True
    lost_client = frontend.protocol == "UDP" and flow.client in departed
    return rules.serves(frontend) and (target.ip in departed or lost_client)
