"""The real API server and set controllers, with a fake kubelet that the test controls."""

from contextlib import asynccontextmanager

from covey.api.objects import (
    Key,
    has_condition,
    is_terminating,
    key_of,
    labels_of,
    name_of,
    set_condition,
    uid_of,
)
from covey.api.pods import is_finished, node_of
from covey.api.resources import (
    BUILT_IN,
    CONTROLLER_REVISIONS,
    EVENTS,
    LWS_KINDS,
    NODES,
    PODS,
    PVCS,
    SERVICES,
)
from covey.api.well_known import HOSTNAME, ZONE
from covey.controllers.common.sets.lister import StaticLister
from covey.controllers.common.sets.sync import waits_of
from covey.controllers.garbage_collector.controller import GarbageCollector
from covey.controllers.node_lifecycle.controller import NodeLifecycleController
from covey.controllers.persistentvolumeclaim.controller import PersistentVolumeClaimController
from covey.kubelet.node_status_controller import NodeStatusController
from covey.reconcile.actions import Delete, Plan, Update
from covey.reconcile.context import Context
from covey.reconcile.controller import Controller
from covey.scheduler.scheduler import Scheduler
from tests.support.waiting import eventually, running

_RESOURCES = {resource.kind: resource for resource in (*BUILT_IN, *LWS_KINDS)}


class SetCluster:
    """Pods turn ready unless their name or their version is in `unready`, and stop unless it is in `slow`."""

    def __init__(self, context):
        self.client = context.client
        self.informers = context.informers
        self.unready, self.slow = {"broken"}, set()
        self.history = []  # "+web-0" for a pod that is created, and "-web-0" for one that is told to stop
        self._context = context
        self._pods = context.informers.of(PODS)
        self._kubelet = Controller(context, "kubelet", self._plan)
        self._pods.on_change(self._on_pod)
        self.run = self._kubelet.run

    def release(self, *names):
        self.unready -= set(names)
        self.slow -= set(names)
        for pod in self._pods.all():
            self._kubelet.enqueue(key_of(pod))

    def pods(self):
        return {name_of(pod): pod for pod in self._pods.all()}

    def uids(self):
        return {name: uid_of(pod) for name, pod in self.pods().items()}

    def versions(self):
        return "".join(labels_of(pod)["version"] for _, pod in sorted(self.pods().items()))

    def take_history(self):
        taken, self.history = " ".join(self.history), []
        return taken

    async def create(self, obj):
        return await self.client.create(_RESOURCES[obj["kind"]], obj)

    async def get(self, obj):
        return await self.client.get(_RESOURCES[obj["kind"]], key_of(obj))

    async def patch(self, obj, **patch):
        return await self.client.patch(_RESOURCES[obj["kind"]], key_of(obj), patch)

    async def delete(self, obj, **options):
        await self.client.delete(_RESOURCES[obj["kind"]], key_of(obj), **options)

    async def report(self, name, **status):
        await self.client.patch(PODS, Key("default", name), {"status": status}, subresource="status")

    async def all(self, resource):
        listed = (await self.client.list(resource)).items
        return {name_of(obj): obj for obj in listed if name_of(obj) != "kubernetes"}

    async def has(self, resource, *names):
        async def check():
            found = await self.all(resource)
            assert sorted(found) == sorted(names)
            return True

        await eventually(check, timeout=30)
        return await self.all(resource)

    async def status(self, obj, condition=None, **fields):
        """Wait for the status, for the latest spec, to have this condition true and these fields."""

        async def check():
            live = await self.get(obj)
            expected = {"observedGeneration": live["metadata"]["generation"], **fields}
            assert {field: live.get("status", {}).get(field, 0) for field in expected} == expected
            assert condition is None or has_condition(live, condition)
            return live["status"]

        return await eventually(check, timeout=30)

    async def rolled_out(self, obj):
        replicas = (await self.get(obj))["spec"]["replicas"]
        return await self.status(obj, replicas=replicas, readyReplicas=replicas, updatedReplicas=replicas)

    async def event(self, reason):
        async def check():
            return next((e for e in (await self.all(EVENTS)).values() if e["reason"] == reason), None)

        return await eventually(check, timeout=30)

    async def waits(self, planner, obj):
        listings = [
            await self.all(resource) for resource in (PODS, SERVICES, PVCS, CONTROLLER_REVISIONS, NODES)
        ]
        lister = StaticLister(found for listing in listings for found in listing.values())
        return waits_of(planner, await self.get(obj), lister, self._context.now())

    def _on_pod(self, old, new):
        if old is None:
            self.history.append(f"+{name_of(new)}")
        elif not is_terminating(old) and (new is None or is_terminating(new)):
            self.history.append(f"-{name_of(old)}")
        if new:
            self._kubelet.enqueue(key_of(new))

    def _plan(self, key):
        pod = self._pods.get(key)
        if pod is None or not node_of(pod) or is_finished(pod):
            return Plan()
        if is_terminating(pod):
            return Plan([] if key.name in self.slow else [Delete(PODS, pod, grace=0)])
        ready = not self.unready & {key.name, labels_of(pod).get("version")}
        if pod["status"]["phase"] == "Running" and has_condition(pod, "Ready") == ready:
            return Plan()
        conditions = set_condition([], {"type": "Ready", "status": str(ready)}, self._context.now())
        status = {**pod["status"], "phase": "Running", "conditions": conditions}
        return Plan([Update(PODS, {**pod, "status": status}, "status")])


async def add_node(client, name, zone):
    node = await client.create(NODES, {"metadata": {"name": name, "labels": {HOSTNAME: name, ZONE: zone}}})
    await client.patch(NODES, key_of(node), {"spec": {"taints": None}})  # kube-apiserver adds one


@asynccontextmanager
async def run_set_cluster(client, *controllers):
    for number, zone in enumerate("aabb"):
        await add_node(client, f"node-{number}", zone)
    context = Context(client)
    set_cluster = SetCluster(context)
    others = (
        NodeStatusController,
        Scheduler,
        GarbageCollector,
        NodeLifecycleController,
        PersistentVolumeClaimController,
    )
    parts = [make(context) for make in (*controllers, *others)]
    async with running(context, set_cluster, *parts):
        yield set_cluster
