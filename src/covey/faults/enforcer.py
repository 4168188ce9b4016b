"""The base class of the part of a fault that acts on the network, on processes or on disks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from covey.api.objects import Key, Obj
from covey.faults.fault import Fault
from covey.faults.pod_index import PodIndex
from covey.linux.net.router import Router

_F = TypeVar("_F", bound=Fault)


class Clocks(Protocol):
    async def set_offsets(self, offsets: dict[str, int]) -> dict[str, set[str]]:
        """Takes nanoseconds by pod UID. Returns, for each pod that changed, the programs that it missed."""


class Processes(Protocol):
    """What faults ask of the kubelet."""

    @property
    def clocks(self) -> Clocks | None:
        """None without --clock-faults."""

    def set_paused(self, pod_uids: frozenset[str]) -> None:
        """Freezes the processes of exactly these pods, and restarts no container in them."""

    def set_held(self, containers: Mapping[str, frozenset[str]]) -> None:
        """Keeps exactly these containers from starting, by pod UID. The empty name stands for all."""

    async def kill(self, pod_uids: frozenset[str], container: str = "") -> set[str]:
        """Returns the pods in which something was running."""

    async def set_pods_off(self, pod_uids: frozenset[str]) -> None:
        """Keeps exactly these pods without power. They die in silence, and lose their unsynced writes."""

    async def set_nodes_off(self, names: frozenset[str]) -> None:
        """The same for every pod of exactly these nodes."""


class Kubelet(Protocol):
    @property
    def faults(self) -> Processes: ...


class Disks(Protocol):
    """What faults ask of the claims' filesystem."""

    async def set_faults(self, by_claim: Mapping[Key, tuple[bool, float, int]]) -> None:
        """Takes whether each claim is full, its delay and its errno."""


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
        """Why this cluster can do no fault of this kind, and the remedy. It is empty if the cluster can."""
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
