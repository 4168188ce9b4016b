"""The observed state of one group: a leader pod and the workers that it owns."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from covey.api import lws_labels
from covey.api.objects import Obj, annotations_of, dig, is_controlled_by, is_terminating, labels_of, name_of
from covey.api.pods import container_statuses, is_finished, phase_of
from covey.api.resources import PODS
from covey.controllers.common.sets.lister import Lister
from covey.controllers.common.sets.members import Member, cannot_run, ready_since
from covey.controllers.common.sets.ordinals import Ordinals, ordinal_of
from covey.controllers.leaderworkerset.spec import RestartPolicy
from covey.controllers.leaderworkerset.template import size_of


@dataclass(frozen=True, slots=True)
class Failure:
    pod: str
    cause: str


@dataclass(frozen=True, slots=True)
class Group:
    #: By worker index; the leader's is 0.
    pods: Mapping[int, Obj]
    size: int

    @classmethod
    def led_by(cls, leader: Obj, lister: Lister) -> "Group":
        pods = {0: leader}
        for pod in lister.list_by_parent(PODS, name_of(leader)):
            if is_controlled_by(pod, leader) and (index := ordinal_of(name_of(pod))):
                pods[index] = pod
        return cls(pods, size_of(leader))

    @property
    def leader(self) -> Obj:
        return self.pods[0]

    @property
    def workers(self) -> list[Obj]:
        return [pod for index, pod in self.pods.items() if index]

    @property
    def revision(self) -> str:
        return labels_of(self.leader).get(lws_labels.REVISION, "")

    @property
    def missing(self) -> Ordinals:
        return Ordinals.span(0, self.size) - Ordinals.of(self.pods)

    @property
    def uses_own_service(self) -> bool:
        return any(pod["spec"].get("subdomain") == name_of(self.leader) for pod in self.pods.values())

    @property
    def was_assembled(self) -> bool:
        return lws_labels.ASSEMBLED in annotations_of(self.leader)

    def recreates_on_failure(self, restart: RestartPolicy) -> bool:
        """Whether a pod's failure at this moment would recreate the whole group."""
        if restart is RestartPolicy.AFTER_START and not self.was_assembled:
            return not self.missing and all(phase_of(pod) != "Pending" for pod in self.pods.values())
        return restart is not RestartPolicy.NEVER

    def pod_deletions(self) -> Iterator[Failure]:
        if self.was_assembled:
            names = (f"{name_of(self.leader)}-{index}" for index in self.missing)
            yield from (Failure(name, f"pod {name} is gone") for name in names)
        for pod in filter(is_terminating, self.workers):
            yield Failure(name_of(pod), f"pod {name_of(pod)} was deleted")

    def crashes(self) -> Iterator[Failure]:
        for pod in self.pods.values():
            if is_finished(pod):
                yield Failure(name_of(pod), f"pod {name_of(pod)} has finished")
            for status in container_statuses(pod):
                if status.get("restartCount"):
                    code = dig(status, "lastState", "terminated", "exitCode")
                    ending = "" if code is None else f" after exit code {code}"
                    cause = f"container {status['name']} of pod {name_of(pod)} restarted{ending}"
                    yield Failure(name_of(pod), cause)

    def as_member(self, restart: RestartPolicy) -> Member:
        """Summarizes the group as one member of the set, which is ready when all its pods are.

        A group that has crashed and is about to be recreated is unready. It also counts as unable to run,
        since pods that are recreated never reach back-off.
        """
        times = [since for pod in self.pods.values() if (since := ready_since(pod)) is not None]
        crashed = restart is not RestartPolicy.NEVER and any(self.crashes())
        ready = len(times) >= self.size and not crashed
        stalled = crashed or any(map(cannot_run, self.pods.values()))
        return Member(self.leader, self.revision, max(times) if ready else None, stalled)
