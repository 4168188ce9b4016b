"""Reads the host's CDI specifications, and locks its GPUs. Everything here blocks."""

import fcntl
import os
from collections.abc import Sequence
from contextlib import ExitStack
from functools import lru_cache
from pathlib import Path

from covey.api.errors import CoveyError
from covey.kubelet.gpus.planner import Gpu, Inventory, host_paths, shortage, take_inventory

_DIRECTORIES = "/etc/cdi:/var/run/cdi"
_SUFFIXES = (".json", ".yaml")  # as CDI has it


def read_inventory() -> Inventory:
    """Returns the GPUs that this user can have now, and what is wrong with any others."""
    problems: list[str] = []
    names = filter(None, os.environ.get("COVEY_CDI_DIRS", _DIRECTORIES).split(":"))
    listed = _parse(tuple(_read_directory(Path(name).absolute(), problems) for name in names))
    usable = []
    for gpu in listed.gpus:
        if problem := _why_unusable(gpu):
            problems.append(f"{gpu.device.file}: {problem}")
        else:
            usable.append(gpu)
    return Inventory(tuple(usable), tuple(dict.fromkeys((*listed.problems, *problems))))


@lru_cache(maxsize=1)
def _parse(directories: tuple[tuple[tuple[str, bytes], ...], ...]) -> Inventory:
    return take_inventory([dict(files) for files in directories])


def _read_directory(directory: Path, problems: list[str]) -> tuple[tuple[str, bytes], ...]:
    try:
        paths = sorted(path for path in directory.iterdir() if path.suffix in _SUFFIXES)
    except OSError as error:
        if not isinstance(error, FileNotFoundError):
            problems.append(f"{directory}: {error.strerror}")
        return ()
    files = []
    for path in paths:
        try:
            if path.is_file():
                files.append((str(path), path.read_bytes()))
        except OSError as error:
            problems.append(f"{path}: {error.strerror}")
    return tuple(files)


def _why_unusable(gpu: Gpu) -> str:
    if missing := next((path for path in host_paths(gpu) if not os.path.exists(path)), None):
        return f"{missing} does not exist"
    return "" if os.access(gpu.node, os.R_OK | os.W_OK) else f"this user may not open {gpu.node}"


class GpuLocks:
    """Which pod holds each GPU. Use it from one thread.

    The lock is on the device node itself: every cluster on the host sees it, and a crash leaves none behind.
    """

    def __init__(self) -> None:
        self._holders: dict[str, str] = {}  # by device node: the pod, as a message names it
        self._locks: dict[str, ExitStack] = {}  # by pod UID

    def acquire(self, uid: str, holder: str, count: int, gpus: Sequence[Gpu]) -> list[Gpu]:
        """Takes the first `count` that are free, or takes none and raises CoveyError."""
        free = [gpu for gpu in gpus if gpu.node not in self._holders]
        holders, taken = list(self._holders.values()), list[Gpu]()
        with ExitStack() as locks:
            for gpu in free if len(free) >= count else ():
                if not _try_lock(gpu.node, locks):
                    holders.append("another covey cluster")
                    continue
                taken.append(gpu)
                self._holders[gpu.node] = holder
                locks.callback(self._holders.pop, gpu.node)
                if len(taken) == count:
                    self._locks[uid] = locks.pop_all()
                    return taken
        raise CoveyError(shortage(count, len(gpus), holders))

    def release(self, uid: str) -> None:
        if locks := self._locks.pop(uid, None):
            locks.close()


def _try_lock(node: str, owner: ExitStack) -> bool:
    try:
        descriptor = os.open(node, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
        owner.callback(os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError as error:
        raise CoveyError(f"cannot open the GPU {node}: {error.strerror}") from None
    # Closing alone would leave it locked while a child that is being started has a copy of the descriptor.
    owner.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)
    return True
