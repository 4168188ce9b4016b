"""The LeaderWorkerSet controller."""

from covey.api.lws_labels import EXCLUSIVE, ROLLING_OUT
from covey.api.objects import Key, Obj, annotations_of, key_of, labels_of
from covey.api.resources import CONTROLLER_REVISIONS, NODES, PODS, PVCS, SERVICES
from covey.controllers.common.sets.controller import SetController, parent_of, pods_for_claim
from covey.controllers.leaderworkerset.planner import PLANNER
from covey.reconcile.context import Context


class LeaderWorkerSetController:
    """Routes changes by name, not by owner, so that a set also hears of objects that take its names."""

    def __init__(self, context: Context) -> None:
        reads = (PVCS, NODES, CONTROLLER_REVISIONS, SERVICES)
        self._sets = SetController(context, "leaderworkerset-controller", PLANNER, reads)
        self._sets.watch(PODS, self._on_pod)
        self._sets.watch(SERVICES, self._on_service)
        self._sets.watch(PVCS, self._on_claim)
        context.informers.of(CONTROLLER_REVISIONS).on_change(self._on_revision)
        context.informers.of(NODES).on_change(self._on_node)

    async def run(self) -> None:
        await self._sets.run()

    def _on_pod(self, pod: Key) -> None:
        self._sets.enqueue_member(pod)  # as a leader
        self._sets.enqueue_member(parent_of(pod))  # as a worker

    def _on_service(self, service: Key) -> None:
        self._sets.enqueue_set(service)
        self._sets.enqueue_member(service)

    def _on_claim(self, claim: Key) -> None:
        for pod in pods_for_claim(claim):
            self._on_pod(pod)

    def _on_revision(self, old: Obj | None, new: Obj | None) -> None:
        """Each step of a rollout marks its revision, which changes nothing for the groups that exist.

        Whether a rollout is under way does: only then does a surge group get workers.
        """
        same = old and new and _read_by_groups(old) == _read_by_groups(new)
        enqueue = self._sets.enqueue_set if same else self._sets.enqueue_all_members
        enqueue(parent_of(key_of(new or old or {})))

    def _on_node(self, old: Obj | None, new: Obj | None) -> None:
        if new and (old is None or labels_of(old) != labels_of(new)):
            for lws in self._sets.sets.all():
                if EXCLUSIVE in annotations_of(lws):
                    self._sets.enqueue_all_members(key_of(lws))


def _read_by_groups(revision: Obj) -> tuple[object, bool]:
    return revision.get("data"), ROLLING_OUT in annotations_of(revision)
