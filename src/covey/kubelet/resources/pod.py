"""Applies one pod's requests and limits, and resizes it, like upstream's allocation manager."""

import asyncio
import itertools
import os
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from covey.api.objects import Key, Obj, dig, uid_of
from covey.api.pod_resources import (
    RESIZE_IN_PROGRESS,
    RESIZE_PENDING,
    amount_of,
    limits_storage,
    pod_amount,
    status_fields,
)
from covey.api.pods import all_containers, node_of
from covey.kubelet.eviction.manager import wait_for_excess
from covey.kubelet.resources import planner
from covey.kubelet.resources.container import ContainerLimits
from covey.kubelet.resources.manager import CGROUP_POOL, ResourceManager
from covey.kubelet.resources.memory_volumes import MemoryVolumes
from covey.linux.cgroups.cgroup import Cgroup
from covey.linux.cgroups.files import Limits
from covey.linux.cgroups.processes import container_processes

if TYPE_CHECKING:
    from covey.kubelet.container.instance import ContainerInstance
    from covey.kubelet.pod.state import PodState

_RETRY_SECONDS = 1
#: Version 1 announces an OOM before it picks a victim, so the count of kills is read after each of these.
_OOM_CHECK_SECONDS = (0, 0.005, 0.02, 0.1, 0.5, 2)
_LIMITED_LATE = (
    "Container {} started with no limits, so it has no cgroup until it restarts: it cannot see its new "
    "limits, covey watches its memory, and its CPU is not limited"
)


class PodResources:
    """Resources go from the pod's spec to `allocated` once they fit the node, and then to its containers."""

    def __init__(self, state: "PodState", manager: ResourceManager, max_pids: int) -> None:
        self._state = state
        self._manager = manager
        self._max_pids = max_pids
        self._uid = uid_of(state.pod)
        self._on_node = self._manager.allocated.setdefault(node_of(state.pod), {})
        self._allocated = planner.allocated_before_restart(state.pod)
        self._spec = self._on_node[self._uid] = planner.spec_with(state.pod["spec"], self._allocated)
        #: By container name, from before an instance starts until the next one does.
        self._running_with: dict[str, Obj] = {}
        self._limits: dict[str, ContainerLimits] = {}
        self._instances: dict[str, ContainerInstance] = {}
        self._cgroup: Cgroup | None = None
        self._serial = itertools.count()
        self._pending: Obj | None = None
        self._error = ""
        self._changed = asyncio.Event()
        self._tmpfs_dir = state.deps.dirs.pod_tmpfs_dir(self._uid)
        self._volumes = MemoryVolumes(self._tmpfs_dir / "volumes", planner.memory_volume_sizes(self._spec))

    def status_fields(self, name: str) -> Obj:
        allocated = self._allocated.get(name, {})
        return status_fields(allocated, self._running_with[name] if name in self._instances else allocated)

    def conditions(self) -> dict[str, Obj]:
        conditions = {RESIZE_PENDING: self._pending} if self._pending else {}
        if self._outdated():
            error = {"reason": "Error", "message": self._error} if self._error else {}
            conditions[RESIZE_IN_PROGRESS] = {"status": "True", **error}
        return conditions

    def limits_of(self, name: str) -> ContainerLimits | None:
        return self._limits.get(name)

    def needs_restart(self, name: str) -> bool:
        return name in self._allocated and planner.needs_restart(
            self._container(name), self._running_with.get(name, self._allocated[name])
        )

    def allocate(self) -> None:
        """Takes in the resources of the pod's spec, if they have changed and the node has room."""
        state, before = self._state, self._pending
        desired, self._pending = planner.resources_of(state.pod), None
        if desired != self._allocated and not state.stopping:
            node = state.deps.nodes.informer.get(Key("", node_of(state.pod)))
            others = [spec for uid, spec in self._on_node.items() if uid != self._uid]
            allocatable = dig(node, "status", "allocatable", default={})
            self._pending = planner.why_pending(state.pod["spec"], others, allocatable)
            if self._pending is None:
                self._allocated = desired
                self._spec = self._on_node[self._uid] = state.pod["spec"]
            elif self._pending != before:
                state.record(f"Resize{self._pending['reason']}", self._pending["message"], warning=True)
            if self._pending is None or before is None:
                self._changed.set()
        else:  # a resizePolicy may have changed
            self._spec = planner.spec_with(state.pod["spec"], self._allocated)
        if self._pending != before:
            state.status_changed()

    async def set_up(self) -> None:
        """Call it before the pod's volumes are set up."""
        if self._volumes:
            await CGROUP_POOL.run(self._volumes.mount)

    async def run(self, evict: Callable[[str], None]) -> None:
        """Resizes containers, and calls `evict` if the pod uses too much storage. It never returns."""
        async with asyncio.TaskGroup() as group:
            group.create_task(self._run_resizes())
            if limits_storage(self._spec):
                pod_dir = self._state.deps.dirs.pod_dir(self._uid)
                evict(await wait_for_excess(self._state.pod, pod_dir, self._tmpfs_dir))

    async def _run_resizes(self) -> None:
        """Brings running containers to what is allocated, and tries again what could not be done."""
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_RETRY_SECONDS if self._pending or self._error else None):
                    await self._changed.wait()
            self.allocate()
            self._changed.clear()
            if outdated := self._outdated():
                self._error = "; ".join(filter(None, [await self._resize(name) for name in outdated]))
                if self._error:
                    self._state.record("ResizeError", self._error, warning=True, once=True)
                elif not self._outdated():
                    self._state.record("ResizeCompleted", "Pod resize completed")
            else:
                self._error = ""
            self._state.status_changed()

    async def prepare(self, name: str) -> ContainerLimits | None:
        """Sets up the limits of a container that is about to start, if it has any. Then call `release`."""
        await self.release(name)
        self._running_with[name] = self._allocated.get(name, {})
        if (limits := self._container_limits(name)).controllers:
            self._limits[name] = await CGROUP_POOL.run(self._set_up, name, limits, self._pod_limits())
        return self._limits.get(name)

    async def wait(self, instance: "ContainerInstance") -> int:
        """Runs `instance.wait`, and meanwhile kills the container if it runs out of memory."""
        name, sandbox = instance.container["name"], instance.sandbox
        limits = self._limits.setdefault(name, ContainerLimits(Cgroup(2, {}), Limits()))
        self._instances[name] = instance
        if self._outdated():
            self._changed.set()
        killer = asyncio.create_task(_kill_after_oom(limits, sandbox.kill))
        try:
            with self._manager.monitoring(limits, sandbox.pid, sandbox.kill):
                return await instance.wait()
        finally:
            del self._instances[name]
            killer.cancel()
            await asyncio.wait([killer])

    async def release(self, name: str, peak_rss: int = 0) -> bool:
        """Removes the cgroup of a container that has ended. Returns whether it ran out of memory."""
        limits = self._limits.pop(name, None)
        if limits is None or not limits.limits.controllers:
            return False
        return await CGROUP_POOL.run(limits.close, peak_rss)

    async def close(self) -> None:
        """Call it once all containers have ended."""
        del self._on_node[self._uid]
        for name in list(self._limits):
            await self.release(name)
        if self._cgroup:
            await CGROUP_POOL.run(self._cgroup.remove)
        if self._volumes:
            await CGROUP_POOL.run(self._volumes.unmount)

    def _container(self, name: str) -> Obj:
        """An ephemeral container is not found: it has no resources of its own."""
        return next((c for c in all_containers({"spec": self._spec}) if c["name"] == name), {})

    def _container_limits(self, name: str) -> Limits:
        container = self._container(name)
        memory, cpu = (planner.limit_of(self._spec, container, resource) for resource in ("memory", "cpu"))
        return Limits(memory, cpu, self._max_pids, amount_of(container, "requests", "cpu") or cpu)

    def _pod_limits(self) -> Limits:
        memory, cpu = (amount_of(self._spec, "limits", resource) for resource in ("memory", "cpu"))
        request = amount_of(self._spec, "requests", "cpu") or pod_amount(self._spec, "requests", "cpu") or cpu
        return Limits(memory, cpu, self._max_pids, request)

    def _outdated(self) -> list[str]:
        return [name for name in self._instances if self._running_with[name] != self._allocated.get(name, {})]

    def _set_up(self, name: str, limits: Limits, pod_limits: Limits) -> ContainerLimits:
        layout, parent = self._manager.cgroups
        if self._cgroup is None:
            self._cgroup = parent.make_child(f"pod{self._uid}")
            self._cgroup.enable_controllers()
        self._cgroup.set_limits(pod_limits)
        container = ContainerLimits(self._cgroup.make_child(f"{name}-{next(self._serial)}"), limits)
        container.set_up(layout, self._tmpfs_dir / "cgroups" / name)
        return container

    async def _resize(self, name: str) -> str:
        """Resizes a container in place, or restarts it. Returns an error's message."""
        if (instance := self._instances.get(name)) is None:
            return ""
        if self.needs_restart(name):
            instance.stop(self._state.grace, f"Container {name} resize requires restart")
            return ""
        current, allocated, wanted = self._limits[name], self._allocated[name], self._container_limits(name)
        late = wanted.controllers and not current.limits.controllers
        try:
            await CGROUP_POOL.run(self._set_limits, current, instance.sandbox.pid, wanted, self._pod_limits())
        except OSError as error:
            return (
                f'cannot resize container "{name}": {error}' if self._instances.get(name) is instance else ""
            )
        if late:
            self._state.record("NoCgroup", _LIMITED_LATE.format(name), warning=True, container=name)
        if self._instances.get(name) is instance:
            self._running_with[name] = allocated
            self._manager.start_monitor()
        return ""

    def _set_limits(self, current: ContainerLimits, pid: int, limits: Limits, pod_limits: Limits) -> None:
        if limits.memory and not 0 < current.limits.memory <= limits.memory:
            used = current.working_set(container_processes([pid]).get(pid, ()))
            if used >= limits.memory:
                raise OSError(
                    f"attempting to set memory limit ({limits.memory}) below current usage ({used})"
                )
        if self._cgroup:
            self._cgroup.set_limits(pod_limits)
        current.set_limits(limits)


async def _kill_after_oom(limits: ContainerLimits, kill: Callable[[], None]) -> None:
    """Under cgroup v1, kills a whole container once the kernel has killed one process of it, as v2 does."""
    if (events := limits.oom_events) is None:
        return None
    loop, fired = asyncio.get_running_loop(), asyncio.Event()

    def on_event() -> None:
        os.eventfd_read(events)
        fired.set()

    loop.add_reader(events, on_event)
    try:
        while await fired.wait():
            fired.clear()
            for pause in _OOM_CHECK_SECONDS:
                await asyncio.sleep(pause)
                if await CGROUP_POOL.run(limits.cgroup.oom_kills):
                    return kill()
    finally:
        loop.remove_reader(events)
