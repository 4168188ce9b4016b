"""Writes the status of every virtual node, like upstream's syncNodeStatus. `node_status` decides it."""

import os
from contextlib import suppress

from covey.api.errors import CoveyError
from covey.api.objects import Key, Obj, has_condition, key_of
from covey.api.resources import NODES
from covey.kubelet.node_status import HostGpus, plan_node
from covey.reconcile.actions import Plan
from covey.reconcile.context import Context
from covey.reconcile.controller import Controller

_GO_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


def host_architecture() -> str:
    """This machine's architecture, as Go names it."""
    machine = os.uname().machine
    return _GO_ARCHITECTURES.get(machine, machine)


def is_up(node: Obj | None) -> bool:
    """Whether the node exists and its Ready condition is true."""
    return node is not None and has_condition(node, "Ready")


class NodeStatusController:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._gpus: HostGpus | None = None
        self.informer = context.informers.of(NODES)
        self._controller: Controller[Key] = Controller(context, "kubelet", self._sync)
        self.informer.on_change(lambda _, new: self._controller.enqueue(key_of(new)) if new else None)

    def is_up(self, name: str) -> bool:
        return is_up(self.informer.get(Key("", name)))

    async def show_gpus(self, gpus: HostGpus | None) -> None:
        """Returns once every node's status has them, or a write has failed and will be retried."""
        if gpus != self._gpus:
            self._gpus = gpus
            for node in self.informer.all():
                self._controller.enqueue(key_of(node))
        with suppress(CoveyError):
            await self._controller.settled()

    async def run(self) -> None:
        await self._controller.run()

    def _sync(self, key: Key) -> Plan:
        node = self.informer.get(key)
        if node is None:
            return Plan()
        return plan_node(node, host_architecture(), self._context.now(), self._gpus)
