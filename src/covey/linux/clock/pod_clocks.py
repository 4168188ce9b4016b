"""Under --clock-faults, gives each pod a wall clock with an offset of its own.

Every program is patched as it starts, even with no offset, because only then is it safe to replace code.
A fault later changes nothing but data, so it never has to stop a process.
"""

import asyncio
import os
import select
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from covey.api.errors import CoveyError
from covey.linux.clock.patch import Write
from covey.linux.clock.start_trap import stopped_thread, trap_starts
from covey.linux.clock.vdso import clock_problem, edit_vdso, own_patch
from covey.linux.sandbox.crun import Crun, Launched
from covey.linux.sandbox.oci import Host
from covey.linux.threads import ThreadPool

_SWEEPS = ThreadPool("clock-sweeps")
_MAX_SWEEPS = 20
#: Long enough for a fork that was under way to finish, and for a program that was loading to be patched.
_SETTLE_SECONDS = 0.3


class PodClocks:
    def __init__(self) -> None:
        if problem := clock_problem():
            raise CoveyError("--clock-faults: {}. {}, or pass --no-clock-faults".format(*problem))
        self._patch = own_patch()
        #: In nanoseconds, by the pod's UID. It is replaced, never changed.
        self._offsets: Mapping[str, int] = {}
        #: Held while a program is patched, so that it has the new offset or is there for the sweep to find.
        self._lock = threading.Lock()
        self._own_namespace = _mount_namespace(os.getpid())
        #: The kernel reuses the namespaces' numbers, which bounds this.
        self._pod_by_namespace: dict[str, str] = {}
        self._pod_by_listener: dict[int, str] = {}
        self._listeners = select.epoll()
        self._late_sweeps: set[asyncio.Task[None]] = set()
        threading.Thread(target=self._patch_starting_programs, name="clocks", daemon=True).start()

    def crun_for(self, pod_uid: str, crun: Crun) -> Crun:
        """A `Crun` whose processes, and all that they start, have this pod's clock."""
        return _TrappedCrun(crun, lambda launch: self._launch(pod_uid, launch))

    async def set_offsets(self, offsets: Mapping[str, int]) -> dict[str, set[str]]:
        """Sets every pod's offset. Returns, by pod, the names of the programs that keep the true time."""
        changed = {uid for uid in {*offsets, *self._offsets} if offsets.get(uid) != self._offsets.get(uid)}
        if not changed:
            return {}
        missed = await _SWEEPS.run(self._change, offsets, changed)
        if not missed:
            task = asyncio.create_task(self._sweep_later(changed))
            self._late_sweeps.add(task)
            task.add_done_callback(self._late_sweeps.discard)
            return {uid: set() for uid in changed}
        await asyncio.sleep(_SETTLE_SECONDS)
        still = missed & await _SWEEPS.run(self._sweep, changed)
        return {uid: {name for pod, _, name in still if pod == uid} for uid in changed}

    def _launch(self, pod_uid: str, launch: Callable[[], Launched]) -> Launched:
        def filtered() -> Launched:
            listener = trap_starts()
            self._pod_by_listener[listener] = pod_uid
            self._listeners.register(listener, select.EPOLLIN)
            return launch()

        with ThreadPoolExecutor(1, "clock-launch") as thread:  # a filter cannot be taken off a thread
            launched = thread.submit(filtered).result()
        with suppress(OSError):
            self._adopt(launched.pid, pod_uid)  # so that it is reported, if it is never trapped
        return launched

    def _adopt(self, pid: int, pod_uid: str) -> bool:
        """Notes that this process's mount namespace is the pod's. Returns False for crun itself."""
        if (namespace := _mount_namespace(pid)) != self._own_namespace:
            self._pod_by_namespace[namespace] = pod_uid
        return namespace != self._own_namespace

    def _patch_starting_programs(self) -> None:
        while True:
            for listener, events in self._listeners.poll():
                if events & select.EPOLLHUP:  # its last process is gone
                    self._listeners.unregister(listener)
                    del self._pod_by_listener[listener]
                    os.close(listener)
                elif events & select.EPOLLIN:
                    # A program that cannot be patched must still run. A sweep reports it.
                    with suppress(OSError), stopped_thread(listener) as pid, self._lock:
                        if pid and self._adopt(pid, pod_uid := self._pod_by_listener[listener]):
                            self._install(pid, self._offsets.get(pod_uid, 0))

    def _install(self, pid: int, offset: int) -> None:
        patch = self._patch
        edit_vdso(pid, len(patch.image), lambda found: patch.install(offset) if found == patch.image else [])

    def _change(self, offsets: Mapping[str, int], changed: Collection[str]) -> set[tuple[str, int, str]]:
        with self._lock:
            self._offsets = offsets
        return self._sweep(changed)

    async def _sweep_later(self, pods: Collection[str]) -> None:
        """Finds a child whose memory was copied before its parent's was changed, but that had no pid yet."""
        await asyncio.sleep(_SETTLE_SECONDS)
        await _SWEEPS.run(self._sweep, pods)

    def _sweep(self, pods: Collection[str]) -> set[tuple[str, int, str]]:
        """Gives these pods' processes their offsets. Returns the pod, pid and name of each that it cannot."""
        for _ in range(_MAX_SWEEPS):  # one may fork meanwhile
            missed, writes = set(), 0
            for pod_uid, pid in self._processes(pods):
                try:
                    writes += self._move(pid, self._offsets.get(pod_uid, 0))
                except OSError:
                    with suppress(OSError):  # it has ended
                        name = Path(f"/proc/{pid}/comm").read_text(errors="replace").strip()
                        missed.add((pod_uid, pid, name))
            if not writes:
                break
        return missed

    def _move(self, pid: int, offset: int) -> int:
        def decide(found: bytes) -> list[Write]:
            if not self._patch.is_in(found):
                raise OSError("it was not patched as it started")
            return self._patch.move(found, offset)

        return edit_vdso(pid, len(self._patch.image), decide)

    def _processes(self, pods: Collection[str]) -> Iterator[tuple[str, int]]:
        for pid in map(int, filter(str.isdecimal, os.listdir("/proc"))):
            with suppress(OSError, KeyError):
                if (pod_uid := self._pod_by_namespace[_mount_namespace(pid)]) in pods:
                    yield pod_uid, pid


class _TrappedCrun(Crun):
    """Passes each start of a process through `around`."""

    def __init__(self, crun: Crun, around: Callable[[Callable[[], Launched]], Launched]) -> None:
        self._crun, self._around = crun, around

    @property
    def host(self) -> Host:
        return self._crun.host

    def run(self, *args: Any, **kwargs: Any) -> Launched:
        return self._around(lambda: self._crun.run(*args, **kwargs))

    def exec(self, *args: Any, **kwargs: Any) -> Launched:
        return self._around(lambda: self._crun.exec(*args, **kwargs))


def _mount_namespace(pid: int) -> str:
    return os.readlink(f"/proc/{pid}/ns/mnt")
