"""The control plane on any API server, with shorthands for one test's namespace."""

import time
import uuid
from contextlib import asynccontextmanager

from covey.api.errors import NotFound
from covey.api.objects import Key, condition_of, dig, is_terminating, name_of
from covey.api.resources import EVENTS, NAMESPACES, NODES, PODS, SERVICE_ACCOUNTS
from covey.api.selectors import Scope
from covey.controllers.deployment.controller import DeploymentController
from covey.controllers.disruption.controller import DisruptionController
from covey.controllers.garbage_collector.controller import GarbageCollector
from covey.controllers.job.controller import JobController
from covey.controllers.namespace.controller import NamespaceController
from covey.controllers.node_lifecycle.controller import NodeLifecycleController
from covey.controllers.persistentvolumeclaim.controller import PersistentVolumeClaimController
from covey.controllers.replicaset.controller import ReplicaSetController
from covey.controllers.serviceaccount.controller import ServiceAccountController
from covey.kubelet.simulated import SimulatedKubelet
from covey.reconcile.context import Context
from covey.scheduler.scheduler import Scheduler
from tests.support.objects import new_object, node, pod
from tests.support.waiting import eventually, running

CA = "a root certificate"
COMPONENTS = (
    PersistentVolumeClaimController,
    DeploymentController,
    DisruptionController,
    GarbageCollector,
    NodeLifecycleController,
    JobController,
    NamespaceController,
    ReplicaSetController,
    Scheduler,
    SimulatedKubelet,
)


class ControlPlane:
    def __init__(self, client):
        self.client = client
        self.namespace = f"t-{uuid.uuid4().hex[:8]}"
        #: Moves the controllers' clock, though not their timers.
        self.seconds_ahead = 0

    def key(self, resource, name):
        return Key(self.namespace if resource.namespaced else "", name)

    async def make(self, resource, name, metadata=None, **fields):
        return await self.client.create(
            resource, new_object(resource, name, self.namespace, metadata, **fields)
        )

    async def make_pod(self, name, labels=None, **spec):
        return await self.client.create(PODS, pod(name, labels, self.namespace, **spec))

    async def get(self, resource, name):
        return await self.client.get(resource, self.key(resource, name))

    async def patch(self, resource, name, subresource="", **fields):
        return await self.client.patch(resource, self.key(resource, name), fields, subresource=subresource)

    async def delete(self, resource, name, **options):
        return await self.client.delete(resource, self.key(resource, name), **options)

    async def list(self, resource):
        return (await self.client.list(resource, Scope(self.key(resource, "").namespace))).items

    async def until(self, resource, name, check):
        async def holds():
            obj = await self.get(resource, name)
            assert check(obj), obj
            return obj

        return await eventually(holds, timeout=15)

    async def until_all(self, resource, check):
        async def holds():
            objects = await self.list(resource)
            assert check(objects), objects
            return [objects]

        return (await eventually(holds, timeout=15))[0]

    async def gone(self, resource, name):
        async def is_gone():
            try:
                await self.get(resource, name)
            except NotFound:
                return True
            return False

        await eventually(is_gone, timeout=15)

    async def node_of(self, name):
        return (await self.until(PODS, name, lambda pod: pod["spec"].get("nodeName")))["spec"]["nodeName"]

    async def refused(self, name, why):
        await self.until(
            PODS, name, lambda p: why in dig(condition_of(p, "PodScheduled"), "message", default="")
        )

    async def events(self, reason):
        events = await self.until_all(EVENTS, lambda events: any(e["reason"] == reason for e in events))
        return [event for event in events if event["reason"] == reason]

    async def running_pods(self, count):
        def live(pods):
            return [p for p in pods if p["status"]["phase"] == "Running" and not is_terminating(p)]

        return sorted(live(await self.until_all(PODS, lambda pods: len(live(pods)) == count)), key=name_of)

    @asynccontextmanager
    async def running(self, without=()):
        context = Context(self.client, lambda: time.time() + self.seconds_ahead)
        components = [kind(context) for kind in COMPONENTS if kind not in without]
        async with running(context, ServiceAccountController(context, CA), *components):
            yield self


async def prepare(client):
    """A control plane with a namespace, and node-0 to node-2 in zones a to c."""
    control_plane = ControlPlane(client)
    await control_plane.make(NAMESPACES, control_plane.namespace)
    await control_plane.make(SERVICE_ACCOUNTS, "default")
    for each in (await client.list(NODES)).items:
        await control_plane.delete(NODES, name_of(each))
    for number, zone in enumerate("abc"):
        await client.create(NODES, node(f"node-{number}", zone))
        # kube-apiserver adds the not-ready taint.
        await control_plane.patch(NODES, f"node-{number}", spec={"taints": None})
    return control_plane
