"""The state that a pod's worker shares with the workers of its containers."""

from collections.abc import Callable

from covey.api.objects import Obj
from covey.api.pods import node_of
from covey.kubelet.dependencies import COMPONENT, KubeletDependencies
from covey.kubelet.notifier import Notifier
from covey.kubelet.pod.inputs import PodInputs
from covey.kubelet.volumes.manager import VolumeManager
from covey.linux.net.router import PodNetwork
from covey.linux.sandbox.pod_namespaces import PodNamespaces
from covey.reconcile.actions import RecordEvent


class PodState:
    def __init__(self, deps: KubeletDependencies, pod: Obj, publish: Callable[[], None]) -> None:
        self.deps = deps
        #: The pod as last seen in the API.
        self.pod = pod
        self.notifier = Notifier()
        self.volumes = VolumeManager(deps, pod)
        self.network: PodNetwork | None = None
        self.namespaces: PodNamespaces | None = None
        self.ip = ""
        #: No container may start any more.
        self.stopping = False
        self.paused = False
        self._publish = publish

    @property
    def node_up(self) -> bool:
        return self.deps.nodes.is_up(node_of(self.pod))

    @property
    def grace(self) -> int:
        return int(self.pod["spec"].get("terminationGracePeriodSeconds", 30))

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
        is_init = any(c["name"] == container for c in self.pod["spec"].get("initContainers", ()))
        path = container and f"spec.{'initContainers' if is_init else 'containers'}{{{container}}}"
        self.deps.context.events.record(
            COMPONENT, RecordEvent(self.pod, reason, message, warning, once, path)
        )
