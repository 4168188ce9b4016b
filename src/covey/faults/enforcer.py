"""The base class of the part of a fault that acts on the network or on processes."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Generic, Protocol, TypeVar

from covey.api.cluster_state import ClusterState
from covey.faults.fault import Fault
from covey.linux.net.network_thread import NetworkThread

_F = TypeVar("_F", bound=Fault)


class Processes(Protocol):
    """What faults ask of the kubelet."""

    def set_paused(self, pod_uids: frozenset[str]) -> None: ...

    def kill(self, pod_uid: str) -> None: ...


class Enforcer(ABC, Generic[_F]):
    """The agent makes one for each kind, when it first sees a fault of that kind."""

    def __init__(self, router: NetworkThread, processes: Processes) -> None:
        self.router = router
        self.processes = processes

    @abstractmethod
    async def sync(self, faults: Sequence[_F], state: ClusterState) -> None:
        """Puts exactly these faults in force, and so undoes any that was healed. It must be safe to repeat.

        Raising CoveyError refuses every fault that is not applied yet, with that message.
        """
