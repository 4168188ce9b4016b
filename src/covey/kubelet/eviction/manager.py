"""Measures the local storage of a pod that has limits on it."""

import asyncio
import os
import stat
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from covey.api.objects import Obj
from covey.api.pods import all_containers
from covey.kubelet.eviction.planner import StorageUsage, empty_dirs, eviction_message, has_storage_limit
from covey.linux.threads import ThreadPool

_POOL = ThreadPool("eviction")
_PERIOD_SECONDS = 1
#: The pause after a measurement is at least this many times as long as the measurement.
_IDLE_FACTOR = 20


async def wait_for_excess(pod: Obj, pod_dir: Path, tmpfs_dir: Path) -> str:
    """Returns the eviction's message once the pod is over a limit."""
    pause = 0.0
    while True:
        await asyncio.sleep(max(_PERIOD_SECONDS, pause))
        started = time.monotonic()
        usage = await _POOL.run(_measure, pod, pod_dir, tmpfs_dir)
        if message := eviction_message(pod, usage):
            return message
        pause = min(60, _IDLE_FACTOR * (time.monotonic() - started))


def _measure(pod: Obj, pod_dir: Path, tmpfs_dir: Path) -> StorageUsage:
    everything = has_storage_limit(pod)
    volumes = {
        name: disk_usage([pod_dir / "volumes" / name])
        for name, volume in empty_dirs(pod).items()
        if everything or "sizeLimit" in volume
    }
    containers = {
        name: disk_usage(
            [
                pod_dir / "logs" / name,
                *(each / "containers" / name / "upper" for each in (pod_dir, tmpfs_dir)),
            ]
        )
        for name in (container["name"] for container in all_containers(pod) if everything)
    }
    return StorageUsage(volumes, containers)


def disk_usage(directories: Iterable[Path]) -> int:
    """The bytes of blocks in use, as `du` counts them: no link is followed, and a hard link counts once."""
    total, linked = 0, set[tuple[int, int]]()
    pending = list(map(str, directories))
    while pending:
        with suppress(OSError):  # the pod removed it meanwhile
            status = os.lstat(path := pending.pop())
            if (identity := (status.st_dev, status.st_ino)) not in linked:
                total += 512 * status.st_blocks
            if stat.S_ISDIR(status.st_mode):
                pending += (os.path.join(path, name) for name in os.listdir(path))
            elif status.st_nlink > 1:
                linked.add(identity)
    return total
