"""The state that a pod's worker shares with the workers of its containers."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from covey.api.objects import Obj
from covey.api.pod_resources import has_resources, limits_storage
from covey.api.pods import node_of
from covey.kubelet.dependencies import COMPONENT, KubeletDependencies
from covey.kubelet.notifier import Notifier
from covey.kubelet.pod.inputs import PodInputs
from covey.kubelet.volumes.manager import VolumeManager
from covey.linux.net.router import PodNetwork
from covey.linux.sandbox.pod_namespaces import PodNamespaces
from covey.linux.sandbox.sandbox import Sandbox, SandboxError
from covey.reconcile.actions import RecordEvent

if TYPE_CHECKING:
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
        #: No container may start any more.
        self.stopping = False
        self.paused = False
        self._publish = publish
        #: None for a pod with no requests or limits, which no resize can give it.
        self.resources: PodResources | None = None
        if has_resources(pod["spec"]) or limits_storage(pod["spec"]) or deps.config.pod_max_pids:
            from covey.kubelet.resources import pod as resources

            self.resources = resources.PodResources(self, deps.resources, deps.config.pod_max_pids)

    @property
    def node_up(self) -> bool:
        return self.deps.nodes.is_up(node_of(self.pod))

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
