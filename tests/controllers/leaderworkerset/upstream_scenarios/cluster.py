"""The real API server, controller and garbage collector. A scenario plays the scheduler and the kubelet."""

from collections import defaultdict
from contextlib import AsyncExitStack, suppress

from covey.api.errors import NotFound
from covey.api.objects import Key, controller_of, is_terminating, key_of, name_of, uid_of
from covey.api.pods import node_of
from covey.api.resources import CONTROLLER_REVISIONS, LEADER_WORKER_SETS, NODES, PODS, SERVICES
from covey.controllers.common.sets.lister import StaticLister
from covey.controllers.common.sets.members import MemberIndex
from covey.controllers.common.sets.sync import Backlog, SetView, pod_ordinals, sync_set
from covey.controllers.garbage_collector.controller import GarbageCollector
from covey.controllers.leaderworkerset.controller import LeaderWorkerSetController
from covey.controllers.leaderworkerset.planner import PLANNER
from covey.reconcile.actions import RecordEvent
from covey.reconcile.context import Context
from tests.support.set_cluster import add_node
from tests.support.waiting import eventually, running

X = Key("default", "x")
NODE = "node-0"
_KINDS = (LEADER_WORKER_SETS, PODS, SERVICES, CONTROLLER_REVISIONS, NODES)


class ScenarioCluster:
    def __init__(self, client):
        self.client = client
        self.lives = defaultdict(set)  # the UIDs of the pods that have had each name
        self._context = None
        self._controllers = AsyncExitStack()

    async def start_controllers(self):
        self._context = context = Context(self.client)
        parts = LeaderWorkerSetController(context), GarbageCollector(context)
        await self._controllers.enter_async_context(running(context, *parts))
        context.informers.of(PODS).on_change(self._count_life)

    async def stop_controllers(self):
        await self._controllers.aclose()

    def all(self, resource):
        found = self._context.informers.of(resource).all()
        return {name_of(obj): obj for obj in sorted(found, key=name_of) if name_of(obj) != "kubernetes"}

    def group(self, index):
        return [pod for name, pod in self.all(PODS).items() if name.split("-")[:2] == ["x", str(index)]]

    async def bind(self, pod):
        if not node_of(pod):
            binding = {"metadata": {"name": name_of(pod)}, "target": {"kind": "Node", "name": NODE}}
            await self.client.post(PODS, key_of(pod), "binding", binding)

    async def report(self, pods, *, ready):
        status = {"phase": "Running", "conditions": [{"type": "Ready", "status": str(ready)}]}
        for pod in pods:
            await self.bind(pod)
            await self.client.patch(PODS, key_of(pod), {"status": status}, subresource="status")
        await self.settle()

    async def settle(self):
        """Waits until nothing is left to do, so that a step can also assert what has not happened."""
        if self._context:
            await eventually(self._is_settled, timeout=20)

    async def _is_settled(self):
        for pod in filter(is_terminating, self.all(PODS).values()):
            with suppress(NotFound):
                await self.client.delete(PODS, key_of(pod), if_uid=uid_of(pod), grace=0)
        objects = [obj for resource in _KINDS for obj in self.all(resource).values()]
        owners = {owner["uid"] for obj in objects if (owner := controller_of(obj))}
        assert owners <= set(map(uid_of, objects)), "garbage is left"
        assert not any(map(is_terminating, objects))
        lister = StaticLister(objects)
        for lws in self.all(LEADER_WORKER_SETS).values():
            view = SetView(lws, PLANNER.read(lws), MemberIndex(), lister, self._context.now())
            plan = sync_set(PLANNER, view, Backlog(pod_ordinals(lws, lister)))
            assert not [action for action in plan.actions if not isinstance(action, RecordEvent)]
        return True

    def _count_life(self, old, new):
        if old is None:
            self.lives[name_of(new)].add(uid_of(new))


async def play(row, client, caplog, *, with_controllers=True):
    cluster = ScenarioCluster(client)
    try:
        if with_controllers:
            await add_node(client, NODE, "a")
            await cluster.start_controllers()
        for step in row.steps:
            await step(cluster)
            await cluster.settle()
    finally:
        await cluster.stop_controllers()
    assert not [record for record in caplog.records if record.levelname == "ERROR"]
