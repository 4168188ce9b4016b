"""The cluster's cgroup and its memory monitor, like upstream's container manager."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from covey.api.objects import Obj
from covey.kubelet.resources.container import ContainerLimits
from covey.linux.cgroups.cgroup import Cgroup
from covey.linux.cgroups.host import cgroup_name, find_layout
from covey.linux.cgroups.layout import Layout
from covey.linux.cgroups.processes import container_processes
from covey.linux.threads import ThreadPool

log = logging.getLogger(__name__)

#: Makes, changes and removes cgroups, in order.
CGROUP_POOL = ThreadPool("cgroups")
_MONITOR_POOL = ThreadPool("memory")
_SAMPLE_SECONDS = 0.1
#: The pause after a sample is at least this many times as long as the CPU time that it took.
_IDLE_FACTOR = 20


class ResourceManager:
    def __init__(self, cluster: Path) -> None:
        self._cluster = cluster
        #: By node and pod UID: the pod's spec, with the resources that it holds there.
        self.allocated: dict[str, dict[str, Obj]] = {}
        self._monitored: dict[ContainerLimits, tuple[int, Callable[[], None]]] = {}
        self._monitor: asyncio.Task[None] | None = None

    @cached_property
    def cgroups(self) -> tuple[Layout, Cgroup]:
        """The parent of the pods' cgroups, made on first use. It blocks. The cluster's PID 1 removes it."""
        name = cgroup_name(self._cluster)
        layout = find_layout(name)
        try:
            return layout, Cgroup.for_cluster(layout, name, self._cluster)
        except OSError as error:
            log.warning("cannot make a cgroup, so covey watches memory itself: %s", error)
            return replace(layout, parents={}), Cgroup(layout.version, {})

    @contextmanager
    def monitoring(self, limits: ContainerLimits, pid: int, kill: Callable[[], None]) -> Iterator[None]:
        """Samples the memory of the container whose first process is `pid`, whenever it needs that."""
        self._monitored[limits] = pid, kill
        self.start_monitor()
        try:
            yield
        finally:
            del self._monitored[limits]

    def start_monitor(self) -> None:
        """Call it when a container may have come to need sampling."""
        if self._monitor is None or self._monitor.done():
            self._monitor = asyncio.create_task(self._run_monitor())

    async def _run_monitor(self) -> None:
        while first_pids := {c: pid for c, (pid, _) in self._monitored.items() if c.needs_sampling}:
            over_limit, cost = await _MONITOR_POOL.run(_sample, first_pids)
            for limits in over_limit & self._monitored.keys():
                self._monitored[limits][1]()
            await asyncio.sleep(max(_SAMPLE_SECONDS, _IDLE_FACTOR * cost))


def _sample(first_pids: dict[ContainerLimits, int]) -> tuple[set[ContainerLimits], float]:
    started = time.thread_time()
    pids = container_processes(first_pids.values())
    over_limit = {limits for limits, pid in first_pids.items() if pid in pids and limits.sample(pids[pid])}
    return over_limit, time.thread_time() - started
