"""Holds one instance of a container to its limits, by a cgroup where there is one, and else by watching."""

import os
import resource
import threading
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from covey.api.objects import Obj
from covey.kubelet.resources.planner import peak_was_over
from covey.linux.cgroups.cgroup import Cgroup
from covey.linux.cgroups.files import Limits
from covey.linux.cgroups.host import own_unified_directory
from covey.linux.cgroups.layout import ROOT, Layout
from covey.linux.cgroups.processes import proportional_memory, resident
from covey.linux.cgroups.shown import ShownFiles
from covey.linux.sandbox.oci import mount_entry


class ContainerLimits:
    """Its methods block."""

    def __init__(self, cgroup: Cgroup, limits: Limits) -> None:
        self.cgroup = cgroup
        self.limits = limits
        self._shown: ShownFiles | None = None
        self.oom_events: int | None = None
        self._highest_limit = limits.memory
        self._used = self._mapped_files = 0
        self._seen_over_limit = False
        self._lock = threading.Lock()  # a resize and a sample both write the shown files

    @property
    def has_memory_cgroup(self) -> bool:
        return "memory" in self.cgroup.directories

    @property
    def needs_sampling(self) -> bool:
        shows_usage = self._shown is not None and self._shown.shows_memory
        return bool(self.limits.memory) and (shows_usage or not self.has_memory_cgroup)

    @property
    def mounts(self) -> list[Obj]:
        """The OCI mounts that make the container's /sys/fs/cgroup."""
        kind, options = (
            "cgroup2" if self.cgroup.version == 2 else "cgroup",
            ("ro", "nosuid", "noexec", "nodev"),
        )
        shown = self._shown.mounts.items() if self._shown else ()
        binds = (mount_entry(target, "bind", str(source), "bind", *options) for target, source in shown)
        return [mount_entry(ROOT, kind, "cgroup", *options), *binds]

    def set_up(self, layout: Layout, directory: Path) -> None:
        """Sets the cgroup's limits, and writes files in `directory` for those that it cannot hold."""
        self.cgroup.set_limits(self.limits)
        self.cgroup.kill_together()
        runs_in = next(iter(self.cgroup.directories.values()), None) or own_unified_directory()
        self._shown = ShownFiles(layout, directory, self.limits, os.listdir(runs_in) if runs_in else ())
        self._shown.write(self.limits, 0)
        self.oom_events = self.cgroup.open_oom_events()

    def set_limits(self, limits: Limits) -> None:
        self.cgroup.set_limits(limits)
        with self._lock:
            self.limits = limits
            self._highest_limit = self._highest_limit and max(self._highest_limit, limits.memory)
            if self._shown:
                self._shown.write(limits, self._used)

    def working_set(self, pids: Collection[int]) -> int:
        return self.cgroup.working_set() if self.has_memory_cgroup else proportional_memory(pids)

    def sample(self, pids: Collection[int]) -> bool:
        """Measures the container's processes, and returns whether it must be killed."""
        used, mapped_files = resident(pids)
        if used > self.limits.memory:
            used = proportional_memory(pids)
        with self._lock:
            self._used, self._mapped_files = used, max(self._mapped_files, mapped_files)
            self._seen_over_limit |= not self.has_memory_cgroup and used > self.limits.memory
            if self._shown:
                with suppress(OSError):  # a stale figure must not keep the container from being killed
                    self._shown.write(self.limits, used)
        return self._seen_over_limit

    def close(self, peak_rss: int) -> bool:
        """Removes the cgroup of a container that has ended. Returns whether it ran out of memory."""
        with self._lock:
            self._shown = None
        if self.has_memory_cgroup:
            oom_killed = self.cgroup.oom_kills() > 0
        else:
            inherited = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            over = peak_was_over(self._highest_limit, peak_rss, self._mapped_files, inherited)
            oom_killed = self._seen_over_limit or over
        if self.oom_events is not None:
            os.close(self.oom_events)
            self.oom_events = None
        self.cgroup.remove()
        return oom_killed
