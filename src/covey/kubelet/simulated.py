"""The kubelet of `--simulate`. Like KWOK, it gives pods an IP and marks them Ready, and runs nothing."""

import asyncio

from covey.api.objects import (
    Key,
    Obj,
    controller_of,
    dig,
    format_time,
    is_terminating,
    key_of,
    name_of,
    uid_of,
)
from covey.api.pods import all_containers, ip_of, is_finished, node_of, phase_of
from covey.api.resources import JOBS, PODS
from covey.kubelet.ipam import PodIPAllocator
from covey.kubelet.node_status_controller import NodeStatusController, is_up
from covey.kubelet.pod.status import RuntimePodStatus, container_status, generate_pod_status, simulated_status
from covey.reconcile.actions import Delete, Plan, set_status
from covey.reconcile.context import Context
from covey.reconcile.controller import Controller
from covey.reconcile.informers import by_node


class SimulatedKubelet:
    def __init__(self, context: Context, *, jobs_succeed: bool = False) -> None:
        self._jobs_succeed = jobs_succeed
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
        if node_up and self._jobs_succeed and _is_running_for_a_job(pod):
            status = _succeeded(pod, self._context.now())
        return Plan(set_status(PODS, pod, status))


def _is_running_for_a_job(pod: Obj) -> bool:
    return phase_of(pod) == "Running" and dig(controller_of(pod), "kind") == JOBS.kind


def _succeeded(pod: Obj, now: float) -> Obj:
    times = {"startedAt": pod["status"]["startTime"], "finishedAt": format_time(now)}
    done = {"terminated": {"exitCode": 0, "reason": "Completed", **times}}
    statuses = {each["name"]: container_status(each, done) for each in all_containers(pod)}
    return generate_pod_status(pod, RuntimePodStatus(ip_of(pod), statuses), now)
