"""The services that all pod workers share, like upstream's kubelet.Dependencies."""

import asyncio
import os
import shutil
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import TYPE_CHECKING

from covey.api.objects import Key, Obj, namespace_of, uid_of
from covey.api.resources import CONFIG_MAPS, PVCS, SECRETS, SERVICE_ACCOUNTS, SERVICES, Resource
from covey.api.services import WITH_CLUSTER_IP
from covey.images.service import ImageService
from covey.kubelet.config import KubeletConfig
from covey.kubelet.directories import KubeletDirectories
from covey.kubelet.ipam import PodIPAllocator
from covey.kubelet.node_status_controller import NodeStatusController
from covey.kubelet.pod.inputs import PodInputs
from covey.linux.ids import current_id_map
from covey.linux.net.router import Router
from covey.linux.sandbox.crun import Crun
from covey.linux.sandbox.overlay import OverlayMounts
from covey.reconcile.context import Context
from covey.reconcile.informers import by_namespace

if TYPE_CHECKING:
    from covey.kubelet.claim_filesystems import ClaimFilesystems
    from covey.kubelet.gpus.manager import GpuManager
    from covey.kubelet.resources.manager import ResourceManager
    from covey.linux.clock.pod_clocks import PodClocks

COMPONENT = "kubelet"


class KubeletDependencies:
    """Holds the informers, the IP allocator, the image service and the other parts that every pod uses."""

    def __init__(
        self,
        context: Context,
        config: KubeletConfig,
        router: Router,
        images: ImageService,
        network_settled: Callable[[], Awaitable[None]],
    ) -> None:
        self.context = context
        self.config = config
        self.router = router
        self.images = images
        self.network_settled = network_settled
        #: Only under --disk-faults.
        self.claim_filesystems: ClaimFilesystems | None = None
        self.clocks = _pod_clocks() if config.clock_faults else None
        self.ids = current_id_map()
        self.nodes = NodeStatusController(context)
        self.ipam = PodIPAllocator()
        self.dirs = KubeletDirectories(config.directory)
        self.overlays = OverlayMounts(self.dirs.tmpfs / "roots")
        self.crun = Crun(self.dirs.tmpfs / "crun")
        #: Limits concurrent container starts: enough to fill the cores, but not to delay other pods' probes.
        self.start_slots = asyncio.Semaphore(4 * (os.cpu_count() or 1))
        self.reference_informers = {
            r: context.informers.of(r) for r in (CONFIG_MAPS, SECRETS, PVCS, SERVICE_ACCOUNTS)
        }
        self._host_capacity = self._read_host_capacity()
        self._services = context.informers.of(SERVICES, WITH_CLUSTER_IP)

    @cached_property
    def resources(self) -> "ResourceManager":
        from covey.kubelet.resources.manager import ResourceManager

        return ResourceManager(self.dirs.directory)

    @cached_property
    def gpus(self) -> "GpuManager":
        from covey.kubelet.gpus.manager import GpuManager

        return GpuManager(self.nodes)

    def crun_for(self, pod: Obj) -> Crun:
        return self.clocks.crun_for(uid_of(pod), self.crun) if self.clocks else self.crun

    def inputs(self, pod: Obj, ip: str) -> PodInputs:
        def lookup(resource: Resource, name: str) -> Obj | None:
            return self.reference_informers[resource].get(Key(namespace_of(pod), name))

        return PodInputs(pod, ip, lookup, self._host_capacity)

    def services_for_env(self, pod: Obj) -> list[Obj]:
        """Returns the Services that the pod gets environment variables for."""
        api = self._services.get(Key("default", "kubernetes"))
        linked = pod["spec"].get("enableServiceLinks", True)
        in_namespace = self._services.find(by_namespace, namespace_of(pod)) if linked else []
        return [api, *in_namespace] if api else in_namespace

    def _read_host_capacity(self) -> dict[str, str]:
        """The host's capacity, not a virtual node's, because programs size their heaps and pools by it."""
        return {
            "cpu": str(len(os.sched_getaffinity(0))),
            "memory": str(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")),
            "ephemeral-storage": str(shutil.disk_usage(self.dirs.directory).total),
        }


def _pod_clocks() -> "PodClocks":
    from covey.linux.clock.pod_clocks import PodClocks

    return PodClocks()
