"""Runs a program of the host's in a container's network and among its processes, for `covey debug`.

`python -m covey.embedded.debug USER_FD NET_FD IPC_FD PID_FD COMMAND...`
"""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NoReturn

from covey.api.errors import CoveyError
from covey.embedded.directory import ClusterDirectory
from covey.embedded.run_command import exec_command, use_cluster_dns, wait_forwarding_signals
from covey.linux.fake_setgroups import fake_setgroups
from covey.linux.namespaces import enter_mount_namespace, mount_own_proc
from covey.linux.syscalls import Mount, Namespace, mount, setns

_JOINED = {"net": Namespace.NET, "ipc": Namespace.IPC, "pid": Namespace.PID}


def exec_beside(directory: ClusterDirectory, pid: int, command: Sequence[str]) -> NoReturn:
    """Replace this process, since only one without threads may enter a user namespace.

    `pid` is the container's, as the cluster numbers it.
    """
    proc, process = "/proc", directory.last_process()  # under `covey run`, this is the cluster's /proc
    if process and (pidfd := process.open()) is not None:
        os.close(pidfd)
        proc = f"/proc/{process.pid}/root/proc"
    elif not _is_in_a_cluster():
        raise CoveyError("the cluster is out of reach: run `covey debug` where the cluster was started")
    paths = [f"{proc}/1/ns/user", *(f"{proc}/{pid}/ns/{kind}" for kind in _JOINED)]
    try:
        descriptors = [os.open(path, os.O_RDONLY) for path in paths]
    except FileNotFoundError:
        raise CoveyError("the container has just exited") from None
    except PermissionError:
        raise CoveyError(
            "cannot enter the pod: run `covey debug` as the cluster's user, and not as part of `covey run`"
        ) from None
    for descriptor in descriptors:
        os.set_inheritable(descriptor, True)
    arguments = [*map(str, descriptors), *_adapted(command)]
    os.execv(sys.executable, [sys.executable, "-P", "-m", "covey.embedded.debug", *arguments])


def _is_in_a_cluster() -> bool:
    return b"covey.embedded.init" in Path("/proc/1/cmdline").read_bytes().split(b"\0")


def _adapted(command: Sequence[str]) -> Sequence[str]:
    """As root, tcpdump switches to a user of its own, whom the cluster's user namespace may lack."""
    return [command[0], "-Z", "root", *command[1:]] if Path(command[0]).name == "tcpdump" else command


def main(user_fd: str, net_fd: str, ipc_fd: str, pid_fd: str, *command: str) -> int:
    if not os.path.samestat(os.fstat(int(user_fd)), os.stat("/proc/self/ns/user")):
        setns(int(user_fd), Namespace.USER)
    os.close(int(user_fd))
    for descriptor, namespace in zip((net_fd, ipc_fd, pid_fd), _JOINED.values(), strict=True):
        setns(int(descriptor), namespace)
        os.close(int(descriptor))
    if (child := os.fork()) == 0:
        enter_mount_namespace()
        mount_own_proc()
        with suppress(PermissionError):  # refused where part of the host's /sys is masked, as in Docker
            mount("sysfs", "/sys", "sysfs", Mount.READ_ONLY)
        with TemporaryDirectory(prefix="covey-debug-") as scratch:
            use_cluster_dns(Path(scratch))
        os.environ["PATH"] = f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin"
        fake_setgroups()  # tcpdump calls it even to stay root
        exec_command(command)
    return wait_forwarding_signals(child)


if __name__ == "__main__":
    try:
        sys.exit(main(*sys.argv[1:]))
    except OSError as failure:
        sys.exit(f"covey: cannot enter the pod: {failure}")
