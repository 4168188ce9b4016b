"""The namespaces that a pod's containers share. The CRI calls them the pod sandbox."""

import os
import socket
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TypeVar

from covey.linux.sandbox.detached_mount import DetachedMount
from covey.linux.syscalls import Mount, Namespace, mount, setns, unmount, unshare

_T = TypeVar("_T")
_SHM_OPTIONS = "mode=1777,size=65536k"


class PodNamespaces:
    """Adds IPC, a hostname and /dev/shm to a pod's network. Every call blocks but `paths` and `close`."""

    def __init__(self, network: int, sysctls: Mapping[str, str]) -> None:
        """`network` must stay open until `close`. `sysctls` are network or IPC paths under /proc/sys."""
        self._network = network
        self._ipc = self._in_network(lambda: _create_ipc_namespace(sysctls))
        self._uts: int | None = None
        self._shm: DetachedMount | None = None
        self._lock = threading.Lock()

    @property
    def paths(self) -> dict[str, str]:
        """Where another process finds the namespaces, by OCI type."""
        descriptors = {"network": self._network, "ipc": self._ipc}
        return {kind: f"/proc/{os.getpid()}/fd/{number}" for kind, number in descriptors.items()}

    def uts_path(self, hostname: str) -> str:
        """The path of the UTS namespace, which the first call makes."""
        with self._lock:
            if self._uts is None:
                self._uts = self._in_network(lambda: _create_uts_namespace(hostname))
            return f"/proc/{os.getpid()}/fd/{self._uts}"

    def mount_shm(self, point: Path, owner: ExitStack) -> None:
        """Mounts the pod's /dev/shm, until `owner` closes. Its files last as long as the pod."""
        point.mkdir()
        with self._lock:
            if self._shm is None:
                mount("shm", point, "tmpfs", Mount.NO_SUID | Mount.NO_DEV | Mount.NO_EXEC, _SHM_OPTIONS)
            else:
                self._shm.attach(point)
                self._shm = None
            owner.callback(unmount, point)
            self._shm = DetachedMount(point)

    def mount_filesystems(self, directory: Path, owner: ExitStack) -> dict[str, str]:
        """Mounts the pod's /sys and /dev/mqueue in `directory`, until `owner` closes. Returns their paths."""

        def mount_one(kind: str, flags: Mount) -> str:
            (point := directory / kind).mkdir()
            mount(kind, point, kind, flags)
            owner.callback(unmount, point)
            return str(point)

        def mount_both() -> dict[str, str]:
            setns(self._ipc, Namespace.IPC)
            sysfs = "/sys"
            with suppress(PermissionError):  # the host hides part of its own, as Docker does
                sysfs = mount_one("sysfs", Mount.READ_ONLY)
            return {"/sys": sysfs, "/dev/mqueue": mount_one("mqueue", Mount.NONE)}

        return self._in_network(mount_both)

    def close(self) -> None:
        os.close(self._ipc)
        if self._uts is not None:
            os.close(self._uts)
        if self._shm is not None:
            self._shm.close()

    def _in_network(self, function: Callable[[], _T]) -> _T:
        """Uses a new thread, because without root none can return to the host's namespaces."""

        def run() -> _T:
            setns(self._network, Namespace.NET)
            return function()

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(run).result()


def _create_uts_namespace(hostname: str) -> int:
    unshare(Namespace.UTS)
    socket.sethostname(hostname)
    return os.open("/proc/thread-self/ns/uts", os.O_RDONLY | os.O_CLOEXEC)


def _create_ipc_namespace(sysctls: Mapping[str, str]) -> int:
    unshare(Namespace.IPC)
    for name, value in sysctls.items():
        try:
            Path("/proc/sys", name).write_text(value)
        except OSError as error:
            raise OSError(error.errno, f"cannot set sysctl {name} to {value!r}: {error.strerror}") from None
    return os.open("/proc/thread-self/ns/ipc", os.O_RDONLY | os.O_CLOEXEC)
