"""The base class of the part of a fault that acts on the network, on processes or on disks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from covey.api.objects import Obj
from covey.faults.fault import Fault
from covey.faults.pod_index import PodIndex
from covey.linux.net.router import Router

_F = TypeVar("_F", bound=Fault)


class Processes(Protocol):
    """What faults ask of the kubelet."""

    def set_paused(self, pod_uids: frozenset[str]) -> None: ...

    def kill(self, pod_uid: str) -> None: ...


class Disks(Protocol):
    """What faults ask of the claims' filesystem."""

    def power_loss(self, pod_uids: frozenset[str]) -> AbstractAsyncContextManager[None]:
        """The pods' processes are killed within the block. After it, their unsynced writes are gone."""


@dataclass(frozen=True)
class Host:
    """What enforcers act on."""

    router: Router
    processes: Processes
    #: None without --disk-faults.
    disks: Disks | None
    #: Asks the agent to sync a kind again, as after a change that no API event shows.
    resync: Callable[[str], None]
    #: The `refusal` of a kind's enforcer.
    refusal: Callable[[str], str]


class Enforcer(ABC, Generic[_F]):
    """The agent makes one for each kind, when it first needs it. Making one must change nothing."""

    def __init__(self, host: Host) -> None:
        self.host = host

    def refusal(self) -> str:
        """Why this cluster can do no fault of this kind, and the mend. It is empty if the cluster can."""
        return ""

    @abstractmethod
    async def sync(self, faults: Sequence[_F], index: PodIndex) -> None:
        """Puts exactly these faults in force, and so undoes any that was healed. It must be safe to repeat.

        Raising CoveyError or OSError refuses those that are not applied yet, with that message. If it fails
        for the others alone, they show the error, new pods wait, and it is tried again.
        """

    def status(self, fault: _F) -> Obj:
        """Fields to add to the fault's status after `sync`, such as a `warning` for the user."""
        return {}
