"""`Cluster.faults`, which inherits a method for each kind of fault in `covey.faults.kinds`."""

from collections.abc import Awaitable, Callable

from covey.faults.command import Injector
from covey.faults.kinds import FaultKinds
from covey.ops import faults
from covey.testing.background_client import BackgroundClient


class Faults(FaultKinds):
    """`Cluster.faults`. Pods are given by name, or by a selector over their own and their nodes' labels."""

    def __init__(self, client: BackgroundClient) -> None:
        self._client = client

    def heal(self) -> None:
        """End every fault."""
        self._client.call(faults.heal)

    def _run(self, command: Callable[[Injector], Awaitable[str]]) -> None:
        self._client.call(lambda client: command(faults.ClientInjector(client)))
