"""`Cluster.faults`, which inherits a method for each kind of fault in `covey.faults.kinds`."""

import builtins
import warnings
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from covey.faults.command import Injector
from covey.faults.fault import Fault
from covey.faults.handle import FaultHandle
from covey.faults.kinds import FaultKinds
from covey.ops import faults
from covey.testing.argument_types import check_argument_types
from covey.testing.background_client import BackgroundClient


class Faults(FaultKinds):
    """`Cluster.faults`. Pods are a name, KIND/NAME, a list of those, or a selector of pod and node labels."""

    def __init__(self, client: BackgroundClient) -> None:
        self._client = client

    def list(self) -> builtins.list[FaultHandle]:
        """The faults that have not ended, oldest first."""
        return [self._handle(fault) for fault in self._client.call(faults.list_faults)]

    @check_argument_types
    def heal(self, id: str | None = None) -> None:
        """End the fault that has this ID, or every fault."""
        self._client.call(lambda client: faults.heal(client, id))

    def _run(self, command: Callable[[Injector], Awaitable[Fault]]) -> FaultHandle:
        __tracebackhide__ = True
        fault = self._client.call(lambda client: command(faults.ClientInjector(client)))
        if details := fault.details():
            print("\n".join(details))
        if fault.warning:
            warnings.warn(fault.warning, stacklevel=4)
        return self._handle(fault)

    def _check_types(self, method: Any) -> Any:
        return check_argument_types(method)

    def _handle(self, fault: Fault) -> FaultHandle:
        heal = partial(faults.heal, fault_id=fault.id, missing_ok=True)
        return FaultHandle(fault.id, str(fault), lambda: self._client.call(heal))
