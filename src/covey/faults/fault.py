"""What every stored Fault object has in common.

Its spec is `{kind: NAME, ...}`, and the other fields belong to that kind. Its status is empty until the agent
has acted, and then `{applied: true}` or `{error: TEXT}`.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

from covey.api.cluster_state import ClusterState
from covey.api.objects import Obj, dig, name_of, namespace_of, uid_of
from covey.api.resources import FAULTS
from covey.reconcile.actions import Action, set_status


@dataclass(frozen=True, slots=True)
class Fault(ABC):
    """A typed view of a Fault object. Each kind has a subclass in its planner.py."""

    #: The value of `spec.kind`, which is also the name of the command.
    kind: ClassVar[str]
    obj: Obj

    @classmethod
    @abstractmethod
    def read(cls, obj: Obj) -> Self:
        """Raises KeyError, TypeError, ValueError, AttributeError or BadRequest for a malformed spec."""

    @abstractmethod
    def __str__(self) -> str:
        """The description that the command, `status`, `why` and `heal` print."""

    def affects(self, pod: Obj, state: ClusterState) -> bool:
        """Whether `covey why` names this fault when it explains the pod."""
        return False

    @classmethod
    def plan(cls, faults: Sequence[Self], state: ClusterState) -> list[Action]:
        """The API writes to make once all faults of this kind are enforced. There may be no such fault."""
        return [write for fault in faults for write in fault.mark_applied()]

    @property
    def applied(self) -> bool:
        return bool(dig(self.obj, "status", "applied"))

    def mark_applied(self) -> Sequence[Action]:
        return set_status(FAULTS, self.obj, {"applied": True})

    def mark_failed(self, error: str) -> Sequence[Action]:
        return set_status(FAULTS, self.obj, {"error": error})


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

    def affects(self, pod: Obj, state: ClusterState) -> bool:
        return uid_of(pod) in self.uids
