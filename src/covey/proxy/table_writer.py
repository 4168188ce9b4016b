"""Writes updates to the proxy's nftables table, then clears stale affinity and conntrack entries."""

import socket
from collections import Counter
from collections.abc import Set

from covey.linux.net.conntrack import Conntrack, Flow
from covey.linux.net.network_thread import NetworkThread
from covey.linux.net.nftables import NftMaps, run_nft
from covey.linux.threads import ThreadPool
from covey.proxy.endpoint_choice import BackendAddress
from covey.proxy.service_ports import PROTOCOL_NAMES, Frontend
from covey.proxy.table_elements import TableElements, TableUpdate
from covey.proxy.table_layout import CLAIMED, STICKY, TABLE, rules_by_chain, unpack_ip, unpack_sticky


class TableWriter:
    def __init__(self, thread: NetworkThread, keep_stale_tcp: bool) -> None:
        """Call this on `thread`, so that the sockets belong to its network namespace."""
        self._thread = thread
        self._keep_stale_tcp = keep_stale_tcp
        self._maps = NftMaps(TABLE)
        self._conntrack = Conntrack()
        self._worker = ThreadPool("proxy")
        self._rules: Counter[str] = Counter()  # by chain
        self._sizes: Counter[str] = Counter()  # by map

    def close(self) -> None:
        self._maps.close()
        self._conntrack.close()

    def reset(self) -> None:
        """Forgets what was written, before the whole table is written again."""
        self._rules, self._sizes = Counter(), Counter()

    async def is_intact(self) -> bool:
        """False if the table has lost a rule or an element since it was written."""
        return await self._worker.run(self._is_intact)

    def _is_intact(self) -> bool:
        try:
            return self._rules <= self._maps.rules_by_chain() and all(
                size <= self._maps.size(name) for name, size in self._sizes.items() if size
            )
        except OSError:
            return False

    async def apply(self, elements: TableElements, released_ips: Set[str]) -> None:
        """`released_ips` are the addresses of pods that have gone, which new pods may be given."""
        update = elements.update()
        released_ips = released_ips if elements.has_services or not elements.embedded else frozenset()
        for script in update.scripts:
            await run_nft(self._thread, script)
            self._rules += rules_by_chain(script)
        if (
            update.changes
            or update.maps_to_empty
            or update.check_sticky
            or update.check_conntrack
            or released_ips
        ):
            await self._worker.run(self._write, elements, update, released_ips)

    def _write(self, elements: TableElements, update: TableUpdate, released_ips: Set[str]) -> None:
        self._maps.apply(update.maps_to_empty, update.changes)
        for name, _, old, new in update.changes:
            self._sizes[name] += (new is not None) - (old is not None)
        if released_ips and not elements.embedded:
            claimed = self._maps.element_keys(CLAIMED)
            self._maps.discard(CLAIMED, [key for key in claimed if unpack_ip(key) in released_ips])
        if update.check_sticky or (released_ips and elements.has_sticky_services):
            stale = []
            for key, value in self._maps.items(STICKY):
                client, frontend, target = unpack_sticky(key, value)
                if (
                    client in released_ips
                    or target.ip in released_ips
                    or not elements.is_valid_sticky_entry(client, frontend, target)
                ):
                    stale.append(key)
            self._maps.discard(STICKY, stale)
        if update.check_conntrack or (released_ips and elements.has_services):
            ips = {*released_ips, *(frontend.ip for frontend in update.check_conntrack)}
            self._conntrack.clear_entries(
                ips,
                lambda flow: (
                    not (self._keep_stale_tcp and flow.protocol == socket.IPPROTO_TCP)
                    and _is_stale(flow, elements, update.check_conntrack, released_ips)
                ),
            )


def _is_stale(flow: Flow, elements: TableElements, changed: Set[Frontend], released_ips: Set[str]) -> bool:
    """Whether to clear a conntrack entry, as in kube-proxy's `CleanStaleEntries`.

    A UDP flow never closes, so it is cleared when its endpoint stops serving. A TCP connection is kept for
    as long as the endpoint's pod exists.
    """
    ip, port = flow.original_destination
    frontend = Frontend(ip, PROTOCOL_NAMES.get(flow.protocol, ""), port)
    target = BackendAddress(*flow.reply_source)
    if frontend in changed and not elements.is_valid_udp_flow(frontend, target):
        return True
    lost_client = frontend.protocol == "UDP" and flow.client in released_ips
    return elements.serves(frontend) and (target.ip in released_ips or lost_client)
