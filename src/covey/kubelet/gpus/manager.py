"""Shows the host's GPUs on the nodes, and hands them to pods, like upstream's device manager."""

from collections.abc import Callable

from covey.api.errors import CoveyError
from covey.api.objects import Obj, key_of, uid_of
from covey.api.pod_resources import pod_amount
from covey.api.well_known import GPU
from covey.kubelet.gpus.cdi import Edits
from covey.kubelet.gpus.host import GpuLocks, read_inventory
from covey.kubelet.gpus.planner import Inventory, assign, edits_for
from covey.kubelet.node_status_controller import NodeStatusController
from covey.linux.threads import ThreadPool


class GpuManager:
    def __init__(self, nodes: NodeStatusController) -> None:
        self._nodes = nodes
        #: One thread, so that a release takes effect before any later allocation.
        self._thread = ThreadPool("gpus")
        self._locks = GpuLocks()
        self._waiting: dict[str, Callable[[], None]] = {}

    async def refresh(self) -> Inventory:
        """Reads the specifications again, and returns once the nodes show what they hold."""
        inventory = await self._thread.run(read_inventory)
        await self._nodes.show_gpus(inventory.summary())
        return inventory

    async def allocate(self, pod: Obj, wake: Callable[[], None]) -> dict[str, Edits]:
        """Returns the edits of each container that gets GPUs. On a host with no specification, none does.

        If the pod must wait, this raises CoveyError, and calls `wake` whenever another pod has ended.
        """
        uid, count = uid_of(pod), pod_amount(pod["spec"], "limits", GPU)
        self._waiting[uid] = wake
        inventory = await self.refresh()
        if not inventory.gpus and (summary := inventory.summary()):
            raise CoveyError(summary.message)
        edits = {}
        if inventory.gpus:
            holder = f"pod {key_of(pod)}"
            gpus = await self._thread.run(self._locks.acquire, uid, holder, count, inventory.gpus)
            edits = {name: edits_for(own) for name, own in assign(pod["spec"], gpus).items()}
        del self._waiting[uid]
        return edits

    def release(self, uid: str) -> None:
        """Call it once the pod has no process left, and can start none."""
        self._waiting.pop(uid, None)
        self._thread.submit(self._locks.release, uid)
        for wake in self._waiting.values():
            wake()
