"""Decides when the pods' statuses show that a kill has happened."""

from collections.abc import Iterable

from covey.api.cluster_state import ClusterState
from covey.api.objects import Obj, dig, key_of, uid_of
from covey.api.pods import container_statuses
from covey.api.resources import PODS
from covey.faults.fault import PodFault


class KillFault(PodFault):
    kind = "kill"


def running_containers(pod: Obj | None) -> set[tuple[str, str, int]]:
    """The pod's UID, the name and the restart count of each container that its status reports as running."""
    if pod is None:
        return set()
    running = (status for status in container_statuses(pod) if dig(status, "state", "running") is not None)
    return {(uid_of(pod), status["name"], status["restartCount"]) for status in running}


def exits_reported(killed: Iterable[Obj], state: ClusterState) -> bool:
    """Whether `state` shows none of the runs that were under way in the `killed` pods."""
    return all(
        running_containers(pod).isdisjoint(running_containers(state.get(PODS, key_of(pod)))) for pod in killed
    )
