"""What every stored Fault object has in common.

Its name is its ID. Its spec is `{kind: NAME, duration?: SECONDS, partOf?: ID, ...}`, and the other fields
belong to that kind. Its status is empty until the agent has acted. It is then `{error}` if the fault was
refused, or `{applied: true, startedAt: UNIX_SECONDS, warning?, error?}`, where an error says that the agent
cannot keep the fault in force just now. The fault ends when the object is deleted.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import ClassVar, Self

from covey.api.cluster_state import ClusterState
from covey.api.objects import Obj, dig, name_of, namespace_of, uid_of
from covey.api.resources import FAULTS
from covey.faults.pod_index import PodIndex
from covey.faults.target import PodFilter, WithUid, node_under
from covey.reconcile.actions import Action, Delete, Plan


@dataclass(frozen=True, slots=True)
class Fault(ABC):
    """A typed view of a Fault object. Each kind has a subclass in its planner.py."""

    #: The value of `spec.kind`, which is also the name of the command.
    kind: ClassVar[str]
    #: Whether `random` draws this kind without being asked for it. The kind must also have `draw`.
    drawn_by_default: ClassVar[bool] = True
    obj: Obj

    @classmethod
    @abstractmethod
    def read(cls, obj: Obj) -> Self:
        """Raises KeyError, TypeError, ValueError, AttributeError or a CoveyError for a malformed spec."""

    @abstractmethod
    def __str__(self) -> str:
        """The description that the command, `status`, `why` and `heal` print."""

    @property
    @abstractmethod
    def targets(self) -> Sequence[PodFilter]:
        """The pods to follow. The agent syncs this kind again whenever they or their addresses change."""

    @classmethod
    def draw(cls, rng: Random, pod: Obj, others: Sequence[Obj]) -> Obj | None:
        """A spec for one step of `random`, or None if this kind takes no part, or needs more pods.

        What it draws must depend only on `rng` and the pods' names.
        """
        return None

    @classmethod
    def plan(cls, faults: Sequence[Self], index: PodIndex, now: float) -> Plan:
        """The API writes to make once all faults of this kind are enforced. There may be no such fault.

        A new fault is marked as applied after them.
        """
        return Plan()

    def details(self) -> list[str]:
        """Lines to print when the fault is made."""
        return []

    def affects(self, pod: Obj, state: ClusterState) -> bool:
        """Whether `covey why` names this fault when it explains the pod."""
        return any(target.matches(pod, node_under(pod, state)) for target in self.targets)

    @property
    def id(self) -> str:
        return name_of(self.obj)

    @property
    def part_of(self) -> str:
        """The ID of the fault that made this one, and with which it ends."""
        return str(self.obj["spec"].get("partOf", ""))

    @property
    def applied(self) -> bool:
        return bool(dig(self.obj, "status", "applied"))

    @property
    def error(self) -> str:
        return str(dig(self.obj, "status", "error", default=""))

    @property
    def warning(self) -> str:
        return str(dig(self.obj, "status", "warning", default=""))

    @property
    def started_at(self) -> float | None:
        return _number(dig(self.obj, "status", "startedAt"))

    @property
    def duration(self) -> float | None:
        return _number(self.obj["spec"].get("duration"))

    @property
    def ends_at(self) -> float | None:
        return None if self.started_at is None or self.duration is None else self.started_at + self.duration


def fault_object(spec: Obj, **metadata: str) -> Obj:
    return {"apiVersion": FAULTS.api_version, "kind": FAULTS.kind, "metadata": metadata, "spec": spec}


def _number(value: object) -> float | None:
    return value if isinstance(value, int | float) and 0 <= value < 1e11 else None


@dataclass(frozen=True, slots=True)
class PodFault(Fault):
    """A fault on particular pods, which spares their replacements. Spec: `pods: [{namespace, name, uid}]`."""

    uids: frozenset[str]
    names: tuple[str, ...]

    @classmethod
    def spec(cls, pods: Sequence[Obj]) -> Obj:
        references = [{"namespace": namespace_of(p), "name": name_of(p), "uid": uid_of(p)} for p in pods]
        return {"kind": cls.kind, "pods": references}

    @classmethod
    def read(cls, obj: Obj) -> Self:
        pods = obj["spec"].get("pods", ())
        return cls(obj, frozenset(str(pod["uid"]) for pod in pods), tuple(str(pod["name"]) for pod in pods))

    def __str__(self) -> str:
        return f"{self.kind} {', '.join(self.names)}"

    @property
    def targets(self) -> tuple[WithUid]:
        return (WithUid(self.uids),)

    @classmethod
    def plan(cls, faults: Sequence[Self], index: PodIndex, now: float) -> Plan:
        """The fault is deleted once all of its pods are gone."""
        ended: list[Action] = [
            Delete(FAULTS, fault.obj)
            for fault in faults
            if fault.applied and not fault.part_of and not index.pods(*fault.targets)
        ]
        return Plan(ended)
