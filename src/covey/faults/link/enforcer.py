"""Routes the packets of links through a relay process, which runs only while there is a link."""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from covey.api.errors import CoveyError
from covey.api.objects import Obj
from covey.faults.enforcer import Enforcer, Host
from covey.faults.link.nft_script import FAR_END, NEAR_END, render
from covey.faults.link.planner import LinkFault
from covey.faults.link.relay_process import RelayProcess
from covey.faults.pod_index import PodIndex
from covey.faults.side_table import SideTable
from covey.faults.sides import addresses_of
from covey.linux.net.detour import Detour

log = logging.getLogger(__name__)

#: Below this rate, a burst of 64 KiB would take more than a few milliseconds.
_SMOOTH_BELOW = 200e6


class LinkEnforcer(Enforcer[LinkFault]):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._table = SideTable(host.router, "covey_links")
        self._detour = Detour(NEAR_END, FAR_END)
        self._has_detour = False
        self._relay: RelayProcess | None = None
        self._warnings: dict[str, str] = {}
        host.router.on_unplug(self._discard_from)

    async def sync(self, faults: Sequence[LinkFault], index: PodIndex) -> None:
        self._warnings = {f.id: self._warnings[f.id] for f in faults if f.id in self._warnings}
        if self._relay and self._relay.ended.done():
            self._report_death(await self._stop_relay(), faults)
        if faults and not self._relay:
            await self._start_relay()
        thread = self.host.router.thread
        sources = {ip for f in faults for side, _ in f.directions for ip in addresses_of(side, index)}
        if self._relay:
            # The relay comes first, so that a healed link's packets are not overtaken by later ones.
            await self._relay.tell({"links": [_for_relay(fault, index) for fault in faults]})
            segmented = any(f.shape.loss or 0 < f.shape.rate < _SMOOTH_BELOW for f in faults)
            await thread.call(self._detour.set_segmented, segmented)
            await thread.call(self._detour.add_sources, sources)
        await self._table.sync(faults, index, partial(render, faults))
        if self._relay:
            await thread.call(self._detour.keep_sources, sources)
        if self._relay and not faults:
            await self._stop_relay()

    def status(self, fault: LinkFault) -> Obj:
        return {"warning": self._warnings[fault.id]} if fault.id in self._warnings else {}

    async def _start_relay(self) -> None:
        thread = self.host.router.thread
        if not self._has_detour:
            try:
                await thread.call(self._detour.create)
            except OSError as error:
                raise CoveyError(f"{error}; links need a kernel with CONFIG_IP_MULTIPLE_TABLES") from None
            self._has_detour = True
        self._relay = await RelayProcess.start(thread)
        self._relay.ended.add_done_callback(lambda _: self.host.resync(LinkFault.kind))

    async def _stop_relay(self) -> int:
        assert self._relay
        relay, self._relay = self._relay, None
        return await relay.stop()

    def _report_death(self, code: int, faults: Sequence[LinkFault]) -> None:
        how = f"signal {-code}" if code < 0 else f"exit code {code}"
        warning = (
            f"the relay process died with {how} at {time.strftime('%X')}, and the packets in it were lost"
        )
        log.warning("links: %s", warning)
        self._warnings |= {fault.id: warning for fault in faults if fault.applied}

    async def _discard_from(self, ip: str) -> None:
        if self._relay and not self._relay.ended.done():
            with suppress(CoveyError):  # then it is dead, and holds nothing
                await self._relay.tell({"discard": [ip]})


def _for_relay(fault: LinkFault, index: PodIndex) -> list[object]:
    directions = [[list(addresses_of(side, index)) for side in sides] for sides in fault.directions]
    return [fault.id, list(fault.shape), directions]
