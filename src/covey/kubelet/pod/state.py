"""The state that a pod's worker shares with the workers of its containers."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from covey.api.objects import Obj, uid_of
from covey.api.pod_resources import has_resources, limits_storage
from covey.api.pods import node_of
from covey.kubelet.dependencies import COMPONENT, KubeletDependencies
from covey.kubelet.directories import remove_directories
from covey.kubelet.notifier import Notifier
from covey.kubelet.pod.inputs import PodInputs
from covey.kubelet.volumes.manager import VolumeManager
from covey.linux.net.router import PodNetwork
from covey.linux.sandbox.pod_namespaces import PodNamespaces
from covey.linux.sandbox.sandbox import Sandbox, SandboxError
from covey.reconcile.actions import RecordEvent

if TYPE_CHECKING:
    from covey.kubelet.gpus.cdi import Edits
    from covey.kubelet.resources.pod import PodResources

_CONTAINER_FIELDS = ("initContainers", "ephemeralContainers")


class PodState:
    def __init__(self, deps: KubeletDependencies, pod: Obj, publish: Callable[[], None]) -> None:
        self.deps = deps
        #: The pod as last seen in the API.
        self.pod = pod
        self.notifier = Notifier()
        self.volumes = VolumeManager(deps, pod)
        self.network: PodNetwork | None = None
        self.namespaces: PodNamespaces | None = None
        #: The PID 1 that the containers share, with `shareProcessNamespace`.
        self.pause: Sandbox | None = None
        #: The containers that are running, by name.
        self.sandboxes: dict[str, Sandbox] = {}
        self.ip = ""
        #: What gives each container its GPUs, by name. None until they are allocated; then it never changes.
        self.gpus: dict[str, Edits] | None = None
        #: No container may start any more.
        self.stopping = False
        self.paused = False
        #: A fault keeps it without power.
        self.powered_off = False
        #: It lost power, and the sandbox of that time is not gone yet. The power may be back already.
        self.lost_power = False
        #: The containers that a fault keeps from starting. The empty name stands for all.
        self.held: frozenset[str] = frozenset()
        self._publish = publish
        #: None for a pod with no requests or limits, which no resize can give it.
        self.resources: PodResources | None = None
        self._create_resources()

    async def clear_memory_volumes(self) -> None:
        """Empties /dev/shm and the volumes in memory, as a reboot does. Call it when no process is left."""
        if self.resources:
            await self.resources.close()
            self._create_resources()
        await remove_directories(self.deps.dirs.pod_tmpfs_dir(uid_of(self.pod)))
        self.volumes = VolumeManager(self.deps, self.pod)

    def _create_resources(self) -> None:
        pod, deps = self.pod, self.deps
        if has_resources(pod["spec"]) or limits_storage(pod["spec"]) or deps.config.pod_max_pids:
            from covey.kubelet.resources import pod as resources

            self.resources = resources.PodResources(self, deps.resources, deps.config.pod_max_pids)

    @property
    def node_up(self) -> bool:
        return self.deps.nodes.is_up(node_of(self.pod))

    @property
    def halted(self) -> bool:
        """Whether no container may start in the present sandbox."""
        return self.stopping or self.lost_power

    def must_be_dead(self, container: str) -> bool:
        return self.lost_power or not self.held.isdisjoint(("", container))

    @property
    def grace(self) -> int:
        return int(self.pod["spec"].get("terminationGracePeriodSeconds", 30))

    def namespace_paths(self, container: Obj) -> dict[str, str]:
        """Returns the namespaces that a container joins, by OCI type."""
        assert self.namespaces is not None
        target = container.get("targetContainerName")
        holder = self.pause or self.sandboxes.get(target or "")
        if target and holder is None:
            raise SandboxError(f"the target container {target} is not running")
        return self.namespaces.paths | ({"pid": f"/proc/{holder.pid}/ns/pid"} if holder else {})

    def inputs(self) -> PodInputs:
        return self.deps.inputs(self.pod, self.ip)

    def status_changed(self) -> None:
        """Queues a status update, and wakes the pod's waiting tasks."""
        self._publish()
        self.notifier.notify()

    def record(
        self, reason: str, message: str, *, warning: bool = False, once: bool = False, container: str = ""
    ) -> None:
        """Records an Event about the pod, or about one of its containers."""
        fields = (
            f for f in _CONTAINER_FIELDS if any(c["name"] == container for c in self.pod["spec"].get(f, ()))
        )
        path = container and f"spec.{next(fields, 'containers')}{{{container}}}"
        self.deps.context.events.record(
            COMPONENT, RecordEvent(self.pod, reason, message, warning, once, path)
        )
