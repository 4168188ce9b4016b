"""An nftables table in the router whose rules match on the addresses of sides."""

from collections.abc import Callable, Mapping, Sequence

from covey.api.errors import CoveyError
from covey.api.well_known import COMMAND_IP
from covey.faults.nft_sets import Sets, render_changes, render_table, side_sets
from covey.faults.pod_index import PodIndex
from covey.faults.sides import TwoSidedFault, addresses_of
from covey.faults.target import Target
from covey.linux.net.nftables import run_nft
from covey.linux.net.router import Router


class SideTable:
    """Writes the whole table when the rules change, and otherwise only the addresses that changed."""

    def __init__(self, router: Router, name: str) -> None:
        self._router = router
        self._name = name
        #: The addresses of each side at the last `sync`.
        self.addresses: dict[Target, set[str]] = {}
        self._chains = ""
        self._sets: Sets = {}
        self._must_rewrite = False
        router.silence_on_close(self._has_pod)

    async def sync(
        self, faults: Sequence[TwoSidedFault], index: PodIndex, render: Callable[[Mapping[Target, str]], str]
    ) -> None:
        """`render` returns the chains, given the name of each side's set."""
        new_sides = (side for fault in faults if not fault.applied for side in fault.sides)
        if any(s.endpoint == "@outside" for s in new_sides) and not self._router.has_link(COMMAND_IP):
            raise CoveyError("nothing has joined this cluster's network as @outside; use `covey run`")
        self.addresses = {side: addresses_of(side, index) for fault in faults for side in fault.sides}
        names, sets = side_sets(self.addresses, [fault.sides for fault in faults])
        chains = render(names) if faults else ""
        if self._must_rewrite or chains != self._chains:
            script = render_table(self._name, sets, chains)
        else:
            script = render_changes(self._name, self._sets, sets) if chains else ""
        if script:
            self._must_rewrite = bool(self._chains)  # in case a change fails because the table is gone
            await run_nft(self._router.thread, script)
            self._chains, self._sets, self._must_rewrite = chains, sets, False

    def _has_pod(self, ip: str) -> bool:
        """A deleted pod leaves its side. What its sockets still hold must not then get through."""
        return any(ip in found for side, found in self.addresses.items() if not side.endpoint)
