"""Under --disk-faults, keeps a faulty filesystem over each claim that a pod uses."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from covey.api.errors import CoveyError
from covey.api.objects import Key, Obj, dig, key_of, name_of, uid_of
from covey.api.quantities import parse_quantity
from covey.api.resources import PVCS
from covey.kubelet.dependencies import COMPONENT
from covey.kubelet.directories import KubeletDirectories
from covey.linux import file_tree
from covey.linux.fuse.conditions import Conditions
from covey.linux.fuse.device import device_problem
from covey.linux.fuse.mount import FuseMount
from covey.linux.syscalls import unmount
from covey.linux.threads import ThreadPool
from covey.reconcile.actions import RecordEvent
from covey.reconcile.context import Context

log = logging.getLogger(__name__)

_FILES = ThreadPool("claim-filesystems", 2)
_LARGEST = 1 << 62
_RETRY_SECONDS = 5


@dataclass(slots=True)
class _Disk:
    claim: Obj
    directory: Path
    #: The directory itself, which the mount hides.
    below: int | None = None
    mount: FuseMount | None = None
    #: The pods that use it, by UID.
    pods: dict[str, Obj] = field(default_factory=dict)
    #: Held while it is mounted or unmounted, and while its pods change.
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class ClaimFilesystems:
    """A claim is mounted over its own directory, by a process of its own, from its first pod to its last."""

    def __init__(self, context: Context, dirs: KubeletDirectories, kill: Callable[[str], None]) -> None:
        if problem := device_problem():
            raise CoveyError("--disk-faults {}. {}, or pass --no-disk-faults".format(*problem))
        self._context = context
        self._dirs = dirs
        self._kill = kill
        self._disks: dict[str, _Disk] = {}
        self._by_pod: dict[str, list[_Disk]] = {}
        self._faults: Mapping[Key, tuple[bool, float, int]] = {}
        self._losing_power: set[str] = set()
        self._tasks: set[asyncio.Task[object]] = set()
        self._undo = dirs.directory / "undo"
        self._cleared = asyncio.create_task(self._clear_undo_logs())
        context.informers.of(PVCS).on_change(self._on_claim)

    async def mount(self, claim: Obj, directory: Path, pod: Obj) -> None:
        """Raises OSError if the claim cannot be mounted."""
        disk = self._disks.setdefault(uid_of(claim), _Disk(claim, directory))
        async with disk.lock:
            if uid_of(pod) not in disk.pods:
                disk.pods[uid_of(pod)] = pod
                self._by_pod.setdefault(uid_of(pod), []).append(disk)
            if disk.mount is None:
                await self._start(disk)
            else:
                await disk.mount.attach(uid_of(pod), self._marker(uid_of(pod)))

    async def release(self, pod_uid: str) -> None:
        """For a pod whose processes have ended. What it wrote is kept, as when a volume is unmounted."""
        for disk in self._by_pod.pop(pod_uid, ()):
            powerless = pod_uid in self._losing_power
            async with disk.lock:
                del disk.pods[pod_uid]
                if disk.mount:
                    if powerless:
                        await disk.mount.lose(pod_uid)
                    await disk.mount.detach(pod_uid)
                if not disk.pods:
                    await self._stop(disk)

    @asynccontextmanager
    async def power_loss(self, pod_uids: frozenset[str]) -> AsyncIterator[None]:
        uses = [(disk.mount, uid) for uid in pod_uids for disk in self._by_pod.get(uid, ()) if disk.mount]
        self._losing_power |= pod_uids
        try:
            await asyncio.gather(*(mount.cut_power(uid) for mount, uid in uses))
            yield
        finally:
            await asyncio.gather(*(mount.lose(uid) for mount, uid in uses))
            self._losing_power -= pod_uids

    async def set_faults(self, by_claim: Mapping[Key, tuple[bool, float, int]]) -> None:
        before, self._faults = self._faults, by_claim
        changed = {key for key in {*before, *by_claim} if before.get(key) != by_claim.get(key)}
        await asyncio.gather(*(self._update(d) for d in self._disks.values() if key_of(d.claim) in changed))

    def _on_claim(self, old: Obj | None, new: Obj | None) -> None:
        disk = self._disks.get(uid_of(new or old or {}))
        if disk and new:
            disk.claim = new
            self._keep(asyncio.create_task(self._update(disk)))
        elif disk:
            del self._disks[uid_of(disk.claim)]

    async def _update(self, disk: _Disk) -> None:
        async with disk.lock:
            if disk.mount:
                await disk.mount.set_conditions(self._conditions(disk))

    def _conditions(self, disk: _Disk) -> Conditions:
        size = parse_quantity(dig(disk.claim, "spec", "resources", "requests", "storage", default=_LARGEST))
        return Conditions(min(int(size), _LARGEST), *self._faults.get(key_of(disk.claim), (False, 0, 0)))

    def _marker(self, pod_uid: str) -> str:
        """Every container has /etc/hosts and /dev/shm bound from this path of the cluster's tmpfs."""
        return f" /{self._dirs.pod_tmpfs_dir(pod_uid).relative_to(self._dirs.tmpfs)}/"

    async def _clear_undo_logs(self) -> None:
        """Removes the undo logs that a killed run left. They hold only what pods overwrote or removed."""
        try:
            await _FILES.run(file_tree.remove, self._undo)
        except OSError as error:
            log.warning("%s", error)

    async def _start(self, disk: _Disk) -> None:
        if disk.below is None:
            disk.below = await _FILES.run(os.open, disk.directory, os.O_PATH | os.O_DIRECTORY)
        await asyncio.shield(self._cleared)
        undo = self._undo / uid_of(disk.claim)
        mount = await FuseMount.start(disk.directory, disk.below, undo, self._conditions(disk))
        for uid in disk.pods:
            await mount.attach(uid, self._marker(uid))
        disk.mount = mount
        self._keep(asyncio.create_task(self._watch(disk, mount)))

    async def _stop(self, disk: _Disk) -> None:
        mount, disk.mount = disk.mount, None
        if mount:
            await mount.close()
        if disk.below is not None:
            with suppress(OSError):  # only a process that died leaves its mount
                await _FILES.run(unmount, disk.directory)
            os.close(disk.below)
            disk.below = None

    async def _watch(self, disk: _Disk, mount: FuseMount) -> None:
        """If the process dies, mounts the claim again, and restarts the containers that use it."""
        cause = await mount.wait()
        async with disk.lock:
            if disk.mount is not mount:
                return
            disk.mount = None
            self._report(disk, "ClaimFilesystemDied", f"died ({cause}), and lost no write")
        await mount.close()
        while True:
            async with disk.lock:
                try:
                    if disk.pods and disk.mount is None:
                        await self._start(disk)
                except OSError as error:
                    self._report(disk, "FailedMount", f"cannot start: {error}")
                else:
                    for uid in disk.pods:
                        self._kill(uid)
                    return
            await asyncio.sleep(_RETRY_SECONDS)

    def _report(self, disk: _Disk, reason: str, what: str) -> None:
        message = f'The filesystem of claim "{name_of(disk.claim)}" {what}'
        log.warning("%s", message)
        for pod in disk.pods.values():
            self._context.events.record(COMPONENT, RecordEvent(pod, reason, message, True))

    def _keep(self, task: asyncio.Task[object]) -> None:
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
