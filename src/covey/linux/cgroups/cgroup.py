"""Makes, sets, reads and removes cgroups. Every call here blocks."""

import errno
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from covey.linux.cgroups import files
from covey.linux.cgroups.files import Limits
from covey.linux.cgroups.host import record_cgroups, remove_cgroup
from covey.linux.cgroups.layout import Layout


@dataclass(frozen=True, slots=True)
class Cgroup:
    """One v2 cgroup, or its counterpart in each v1 hierarchy. With no directories, it does nothing."""

    version: int
    #: By controller.
    directories: Mapping[str, Path]

    @classmethod
    def for_cluster(cls, layout: Layout, name: str, cluster: Path) -> "Cgroup":
        """Makes the parent of a cluster's pods. Like `kubepods`, it has the CPU weight of all cores."""
        own = cls(layout.version, {controller: Path(path) for controller, path in layout.parents.items()})
        if layout.in_own_scope:
            own.enable_controllers()
        if own.directories:
            record_cgroups(cluster, {directory / name for directory in own.directories.values()})
        cgroup = own.make_child(name)
        cgroup.enable_controllers()
        cgroup.set_limits(Limits(cpu_request=1000 * len(os.sched_getaffinity(0))))
        return cgroup

    def make_child(self, name: str) -> "Cgroup":
        child = Cgroup(
            self.version, {controller: path / name for controller, path in self.directories.items()}
        )
        for directory in child.directories.values():
            directory.mkdir(exist_ok=True)
        return child

    def enable_controllers(self) -> None:
        """Lets children have limits. After this, a v2 cgroup can hold no process itself."""
        if self.version == 2 and self.directories:
            change = " ".join(f"+{controller}" for controller in self.directories)
            _write(next(iter(self.directories.values())) / "cgroup.subtree_control", change)

    def kill_together(self) -> None:
        """Makes an OOM kill end every process. Version 1 has no such setting: see `open_oom_events`."""
        if self.version == 2 and "memory" in self.directories:
            _write(self.directories["memory"] / "memory.oom.group", "1")

    def set_limits(self, limits: Limits) -> None:
        for controller, directory in self.directories.items():
            settings = list(files.limit_files(self.version, controller, limits).items())
            if self.version == 1 and controller == "memory" and int(settings[0][1]) > self._memory_limit():
                settings.reverse()  # memory may never exceed memory and swap together
            for name, value in settings:
                try:
                    _write(directory / name, value)
                except OSError as error:
                    lacks_swap = error.errno == errno.ENOENT and name == files.SWAP_LIMIT[self.version]
                    # Version 1 refuses a quota above that of an ancestor, which then applies instead.
                    if not (lacks_swap or (error.errno, name) == (errno.EINVAL, "cpu.cfs_quota_us")):
                        raise

    def add_process(self, pid: int) -> None:
        """Moves a process that has one thread."""
        for directory in set(self.directories.values()):
            _write(directory / ("tasks" if self.version == 1 else "cgroup.procs"), str(pid))

    def working_set(self) -> int:
        """Memory in use, less the page cache that is easiest to drop, as the kubelet counts it."""
        inactive = files.counter(self._memory_file("memory.stat"), files.INACTIVE_FILE[self.version])
        return max(0, int(self._memory_file(files.MEMORY_USAGE[self.version])) - inactive)

    def oom_kills(self) -> int:
        with suppress(KeyError, OSError):
            return files.counter(self._memory_file(files.OOM_COUNTERS[self.version]), "oom_kill")
        return 0

    def open_oom_events(self) -> int | None:
        """In version 1, returns an eventfd that fires just before an OOM kill here or in an ancestor."""
        if self.version != 1 or "memory" not in self.directories:
            return None
        directory = self.directories["memory"]
        with (directory / "memory.oom_control").open() as control:
            events = os.eventfd(0, os.EFD_CLOEXEC | os.EFD_NONBLOCK)
            try:
                _write(directory / "cgroup.event_control", f"{events} {control.fileno()}")
            except OSError:
                os.close(events)
                raise
        return events

    def remove(self) -> None:
        """A cgroup that still has a process stays, until its parent is removed."""
        for directory in set(self.directories.values()):
            remove_cgroup(directory)

    def _memory_limit(self) -> int:
        return int(self._memory_file(files.MEMORY_LIMIT[1]))

    def _memory_file(self, name: str) -> str:
        return (self.directories["memory"] / name).read_text()


def _write(path: Path, value: str) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_CLOEXEC)
    try:
        os.write(descriptor, value.encode())
    except OSError as error:
        raise OSError(error.errno, f"cannot write {value} to {path.name}: {error.strerror}") from None
    finally:
        os.close(descriptor)
