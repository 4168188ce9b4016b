"""The stored form of a kill, what it holds, and when the pods' statuses show that a kill has happened."""

from collections.abc import Collection, Iterable, Sequence
from random import Random

from covey.api.cluster_state import ClusterState
from covey.api.objects import Obj, dig, key_of, uid_of
from covey.api.pods import container_statuses
from covey.api.resources import PODS
from covey.faults.fault import PodFault


class KillFault(PodFault):
    """Its spec may also have `container: NAME` and `hold: true`."""

    kind = "kill"

    @classmethod
    def draw(cls, rng: Random, pod: Obj, others: Sequence[Obj]) -> Obj:
        """The kill is held, so that a pod's second one does not leave it in back-off for later steps."""
        return {**cls.spec([pod]), "hold": True}

    @property
    def container(self) -> str:
        return str(self.obj["spec"].get("container", ""))

    @property
    def hold(self) -> bool:
        return bool(self.obj["spec"].get("hold"))

    def __str__(self) -> str:
        container = self.container and f" (container {self.container})"
        return f"{PodFault.__str__(self)}{container}{' and hold' if self.hold else ''}"

    def warning_after(self, hit: Collection[str]) -> str:
        """`hit` has the UIDs of the pods in which a process was killed."""
        missed = [str(pod["name"]) for pod in self.obj["spec"].get("pods", ()) if str(pod["uid"]) not in hit]
        return f"no process was running in {', '.join(missed)}" if missed else ""


def held_containers(faults: Iterable[KillFault]) -> dict[str, frozenset[str]]:
    """By pod UID. The empty name stands for all of a pod's containers."""
    held: dict[str, frozenset[str]] = {}
    for fault in faults:
        for uid in fault.uids if fault.hold else ():
            held[uid] = held.get(uid, frozenset()) | {fault.container}
    return held


def running_containers(pod: Obj | None) -> set[tuple[str, str, int]]:
    """The pod's UID, the name and the restart count of each container that its status reports as running."""
    if pod is None:
        return set()
    running = (status for status in container_statuses(pod) if dig(status, "state", "running") is not None)
    return {(uid_of(pod), status["name"], status["restartCount"]) for status in running}


def exits_reported(killed: Iterable[Obj], container: str, state: ClusterState) -> bool:
    """Whether `state` shows none of the runs that were under way in the `killed` pods."""
    return not any(
        container in ("", name)
        for pod in killed
        for _, name, _ in running_containers(pod) & running_containers(state.get(PODS, key_of(pod)))
    )
