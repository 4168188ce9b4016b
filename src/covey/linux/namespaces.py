"""Enters the user, mount and PID namespaces that hold a cluster. Call these before any thread starts."""

import os
import stat
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from covey.linux import file_tree
from covey.linux.capabilities import Capability, has_capabilities
from covey.linux.ids import IdRange, subordinate_ranges
from covey.linux.syscalls import Mount, Namespace, mount, unshare


def enter_user_namespace() -> None:
    """Become uid 0 of a new user namespace, with the user's subordinate ids where there are any."""
    uid, gid = os.geteuid(), os.getegid()
    if ranges := subordinate_ranges():
        _unshare_with_ranges([IdRange(0, uid, 1), ranges[0]], [IdRange(0, gid, 1), ranges[1]])
    else:
        unshare(Namespace.USER)
    map_single_id(IdRange(0, uid, 1), IdRange(0, gid, 1))


def enter_user_namespace_unchanged() -> None:
    """Enter a new user namespace in which the user's ids, subordinate ones too, keep their numbers."""
    uid, gid = os.geteuid(), os.getegid()
    own = IdRange(uid, uid, 1), IdRange(gid, gid, 1)
    if ranges := subordinate_ranges():
        uids, gids = (IdRange(each.outside, each.outside, each.length) for each in ranges)
        _unshare_with_ranges([own[0], uids], [own[1], gids])
    else:
        unshare(Namespace.USER)
    map_single_id(*own)


def map_single_id(uid: IdRange, gid: IdRange) -> None:
    """Writes this process's uid_map and gid_map, each only if it is still empty."""
    if not Path("/proc/self/uid_map").read_text():
        Path("/proc/self/uid_map").write_text(_lines([uid]))
    if not Path("/proc/self/gid_map").read_text():
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/gid_map").write_text(_lines([gid]))


def enter_mount_namespace() -> None:
    unshare(Namespace.MOUNT)
    mount("none", "/", flags=Mount.RECURSIVE | Mount.SLAVE)


def mount_own_proc() -> None:
    mount("proc", "/proc", "proc", Mount.NO_SUID | Mount.NO_DEV | Mount.NO_EXEC)


def _lines(ranges: list[IdRange]) -> str:
    return "".join(f"{inside} {outside} {length}\n" for inside, outside, length in ranges)


def _unshare_with_ranges(uids: list[IdRange], gids: list[IdRange]) -> None:
    # Only a process that stays outside may map more than one id.
    target, (unshared, announce) = os.getpid(), os.pipe()
    mapper = os.fork()
    if mapper == 0:
        try:
            os.close(announce)
            if os.read(unshared, 1):
                _map_from_outside(target, "uid", uids)
                _map_from_outside(target, "gid", gids)
        finally:
            os._exit(0)
    try:
        unshare(Namespace.USER)
        os.write(announce, b"!")
    finally:
        os.close(unshared)
        os.close(announce)
        os.waitpid(mapper, 0)


def _map_from_outside(pid: int, kind: str, ranges: list[IdRange]) -> None:
    if has_capabilities(Capability.SETUID | Capability.SETGID):
        Path(f"/proc/{pid}/{kind}_map").write_text(_lines(ranges))
    else:
        subprocess.run([f"new{kind}map", str(pid), *_lines(ranges).split()], check=True)


def remove_tree(path: Path) -> None:
    """Remove a directory, even one whose files belong to subordinate ids or lack permissions."""
    try:
        file_tree.remove(path)
    except PermissionError:
        command = [sys.executable, "-P", "-m", __name__, os.fspath(path)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            raise PermissionError(f"cannot remove {path}: {done.stderr.strip()}") from None


def _remove_as_namespace_root(path: Path) -> None:
    try:
        enter_user_namespace()
    except OSError:  # without namespaces, only missing permissions can be fixed
        with suppress(OSError):
            for _ in file_tree.walk(path, _make_accessible):
                pass
    try:
        file_tree.remove(path)
    except OSError as error:
        sys.exit(error.strerror)


def _make_accessible(directory: file_tree.Entry) -> bool:
    with suppress(OSError):
        os.chmod(directory.name, stat.S_IRWXU, dir_fd=directory.parent)
    return True


if __name__ == "__main__":
    _remove_as_namespace_root(Path(sys.argv[1]))
