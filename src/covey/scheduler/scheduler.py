"""The scheduler's shell, which watches pods and nodes and binds one to the other."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace

from covey.api.objects import Key, Obj, is_terminating, key_of, labels_of, name_of, uid_of
from covey.api.pod_resources import asks_for_gpus
from covey.api.pods import is_finished, node_of
from covey.api.resources import NAMESPACES, NODES, PODS, PVCS, PVS, STORAGE_CLASSES
from covey.api.volume_binding import pods_by_claim
from covey.api.volumes import claim_key_of
from covey.api.well_known import GPU
from covey.reconcile.actions import Plan, Update
from covey.reconcile.context import Context
from covey.reconcile.controller import Controller
from covey.scheduler.binding import SCHEDULER_NAME, bind, mark_unschedulable, needs_scheduling
from covey.scheduler.cache import SchedulerCache
from covey.scheduler.node_constraints import NodeConstraints
from covey.scheduler.node_info import NodeInfo
from covey.scheduler.plugins.volume_binding import VolumeBinding
from covey.scheduler.plugins.volumes import Claims
from covey.scheduler.pod_info import PodInfo, counted_labels
from covey.scheduler.schedule_one import FitError, schedule_pod
from covey.scheduler.unschedulable_queue import UnschedulableQueue

_BROKEN_GPUS_RETRY_SECONDS = 2


class Scheduler:
    """Assumes a pod in the cache as soon as its node is chosen, so that bindings can run concurrently.

    A pod with unbound claims stays assumed, and is bound once they are.
    """

    def __init__(self, context: Context) -> None:
        #: Returns once the nodes show the host's GPUs. None where no pod gets real ones.
        self.find_gpus: Callable[[], Awaitable[None]] | None = None
        self._now = context.now
        self._cache = SchedulerCache()
        self._unschedulable = UnschedulableQueue(self._cache.namespaces)
        self._controller: Controller[Key] = Controller(context, SCHEDULER_NAME, self._plan, workers=64)
        self._pods = context.informers.of(PODS)
        self._claims = context.informers.of(PVCS)
        self._volumes, self._classes = context.informers.of(PVS), context.informers.of(STORAGE_CLASSES)
        #: The pod for which each free volume has been chosen, until the volume shows it.
        self._assumed_volumes: dict[str, Key] = {}
        self._awaiting_claims: set[Key] = set()
        context.informers.of(NODES).on_change(self._on_node)
        context.informers.of(NAMESPACES).on_change(self._on_namespace)
        self._claims.on_change(self._on_claim)
        self._volumes.on_change(self._on_volume)
        self._classes.on_change(lambda _old, _new: self._retry_for_storage())
        self._pods.on_change(self._on_pod)

    async def run(self) -> None:
        await self._controller.run()

    def _plan(self, key: Key) -> Plan | Awaitable[Plan]:
        pod = self._pods.get(key)
        if self.find_gpus and pod and asks_for_gpus(pod["spec"]) and needs_scheduling(pod):
            return self._schedule_after(self.find_gpus(), key)
        return self._schedule(key)

    async def _schedule_after(self, gpus_found: Awaitable[None], key: Key) -> Plan:
        await gpus_found
        plan, host = self._schedule(key), self._cache.node_with_host_gpus()
        if host and not host.allocatable.get(GPU):  # nothing tells when the specification is fixed
            return replace(plan, wake_at=self._now() + _BROKEN_GPUS_RETRY_SECONDS)
        return plan

    def _schedule(self, key: Key) -> Plan:
        obj = self._pods.get(key)
        self._stop_awaiting(key)
        if obj is None or not needs_scheduling(obj):
            return Plan()
        claims = {each.name: self._claims.get(each) for each in pods_by_claim(obj)}
        volumes = self._volume_binding(obj, claims)
        if assumed := self._cache.assigned_pods.get(uid_of(obj)):
            # The binding failed, or the watch has yet to show it. Only the same node is safe to ask for.
            node = self._cache.nodes.get(assumed[1])
            if node and not (volumes and (volumes.problem or any(volumes.filter_nodes([node])))):
                return self._bind(obj, node, volumes)
            self._remove_pod(uid_of(obj))
        pod, constraints = PodInfo.of(obj), NodeConstraints.of(obj["spec"])
        outcome = schedule_pod(pod, constraints, claims, self._cache, volumes)
        if isinstance(outcome, FitError):
            self._retry(self._unschedulable.add(key, pod, constraints, outcome))
            return mark_unschedulable(obj, outcome.message, self._now())
        self._retry(self._unschedulable.remove(key))
        self._add_pod(uid_of(obj), pod, outcome)
        return self._bind(obj, self._cache.nodes[outcome], volumes)

    def _volume_binding(self, pod: Obj, claims: Claims) -> VolumeBinding | None:
        if not claims:
            return None
        return VolumeBinding(pod, claims, self._volumes, self._classes.all(), self._assumed_volumes)

    def _bind(self, pod: Obj, node: NodeInfo, volumes: VolumeBinding | None) -> Plan:
        if volumes is None or volumes.all_bound:
            return bind(pod, node.name)
        self._awaiting_claims.add(key_of(pod))
        actions = volumes.pre_bind(node)
        self._assumed_volumes |= {name_of(a.obj): key_of(pod) for a in actions if isinstance(a, Update)}
        return Plan(actions)

    def _stop_awaiting(self, pod: Key) -> None:
        if pod in self._awaiting_claims:
            self._awaiting_claims.remove(pod)
            for name in [name for name, holder in self._assumed_volumes.items() if holder == pod]:
                del self._assumed_volumes[name]

    def _on_pod(self, old: Obj | None, new: Obj | None) -> None:
        obj = new or old
        assert obj is not None
        uid, changed = uid_of(obj), old is None or new is None or _differs(old, new)
        if new is not None and needs_scheduling(new):
            if changed:
                self._controller.enqueue(key_of(new))
            return
        self._stop_awaiting(key_of(obj))
        self._retry(self._unschedulable.remove(key_of(obj)))
        node = "" if new is None or is_finished(new) else node_of(new)
        assigned = self._cache.assigned_pods.get(uid)
        # Labels may also have changed between the choice of a node and the binding.
        if assigned and assigned[1] == node and not changed and assigned[0].labels == counted_labels(obj):
            return
        if assigned:
            self._remove_pod(uid)
        if node:
            self._add_pod(uid, PodInfo.of(obj), node)

    def _on_node(self, old: Obj | None, new: Obj | None) -> None:
        if (obj := new or old) and self._cache.set_node(name_of(obj), NodeInfo.of(new) if new else None):
            self._retry(self._unschedulable.all_pods())

    def _on_namespace(self, old: Obj | None, new: Obj | None) -> None:
        if new is not None:
            self._cache.namespaces[name_of(new)] = labels_of(new)
            if old is not None and labels_of(old) != labels_of(new):
                self._retry(self._unschedulable.all_pods())
        elif old is not None:
            del self._cache.namespaces[name_of(old)]

    def _on_claim(self, old: Obj | None, new: Obj | None) -> None:
        if claim := new or old:
            self._retry_users(key_of(claim))

    def _on_volume(self, old: Obj | None, new: Obj | None) -> None:
        volume = new or old or {}
        self._assumed_volumes.pop(name_of(volume), None)
        if claim := claim_key_of(volume):
            self._retry_users(claim)
            if old and not claim_key_of(old):  # another pod may have counted on it
                self._retry(self._awaiting_claims)
        else:
            self._retry_for_storage()

    def _retry_users(self, claim: Key) -> None:
        self._retry(key_of(pod) for pod in self._pods.find(pods_by_claim, claim) if needs_scheduling(pod))

    def _retry_for_storage(self) -> None:
        self._retry([*self._unschedulable.all_pods(), *self._awaiting_claims])

    def _add_pod(self, uid: str, pod: PodInfo, node: str) -> None:
        self._cache.add(uid, pod, node)
        self._retry(self._unschedulable.on_pod_added(pod))

    def _remove_pod(self, uid: str) -> None:
        self._retry(self._unschedulable.on_pod_removed(self._cache.remove(uid)))

    def _retry(self, keys: Iterable[Key]) -> None:
        for key in keys:
            self._controller.enqueue(key)


def _differs(old: Obj, new: Obj) -> bool:
    """Whether the pod has changed in anything that scheduling reads, apart from its node."""
    before, after = old["metadata"], new["metadata"]
    return (
        before.get("labels") != after.get("labels")
        or before.get("ownerReferences") != after.get("ownerReferences")
        or is_terminating(old) != is_terminating(new)
        or (node_of(old) == node_of(new) and old["spec"] != new["spec"])
    )
