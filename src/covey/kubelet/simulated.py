"""The kubelet of `--simulate`. Like KWOK, it gives pods an IP and marks them Ready, and runs nothing."""

import asyncio

from covey.api.objects import Key, Obj, is_terminating, key_of, name_of, uid_of
from covey.api.pods import ip_of, is_finished, node_of
from covey.api.resources import PODS
from covey.kubelet.ipam import PodIPAllocator
from covey.kubelet.node_status_controller import NodeStatusController, is_up
from covey.kubelet.pod.status import simulated_status
from covey.reconcile.actions import Delete, Plan, set_status
from covey.reconcile.context import Context
from covey.reconcile.controller import Controller
from covey.reconcile.informers import by_node


class SimulatedKubelet:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._ipam = PodIPAllocator()
        self._nodes = NodeStatusController(context)
        self._pods = context.informers.of(PODS)
        self._controller: Controller[Key] = Controller(context, "kubelet", self._sync, workers=128)
        self._pods.on_change(self._on_pod)
        self._nodes.informer.on_change(self._on_node)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._nodes.run())
            group.create_task(self._controller.run())

    def _on_pod(self, old: Obj | None, new: Obj | None) -> None:
        if new is not None and node_of(new):
            if old is None:
                self._ipam.resume(new)
            self._controller.enqueue(key_of(new))
        elif new is None and old is not None:
            self._ipam.release(uid_of(old))

    def _on_node(self, old: Obj | None, new: Obj | None) -> None:
        if is_up(old) != is_up(new) and (node := new or old):
            for pod in self._pods.find(by_node, name_of(node)):
                self._controller.enqueue(key_of(pod))

    def _sync(self, key: Key) -> Plan:
        pod = self._pods.get(key)
        if pod is None or not node_of(pod):
            return Plan()
        if is_terminating(pod):
            only_finalizers_remain = pod["metadata"].get("deletionGracePeriodSeconds") == 0
            return Plan([] if only_finalizers_remain else [Delete(PODS, pod, grace=0)])
        node_up = self._nodes.is_up(node_of(pod))
        if is_finished(pod) or not (node_up or ip_of(pod)):
            return Plan()
        ip = self._ipam.allocate(uid_of(pod))
        status = simulated_status(pod, ip, node_up=node_up, now=self._context.now())
        return Plan(set_status(PODS, pod, status))
