"""Finds the host's cgroups, gets a delegated one from systemd, and removes what a cluster left behind.

The cluster's PID 1 imports this, so its imports stay light.
"""

import os
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from covey.linux.cgroups.layout import ROOT, SUPERVISOR, Layout, choose_layout, is_scope_of, own_directories

#: Set to `off`, it keeps covey from making any cgroup.
SWITCH = "COVEY_CGROUPS"
#: In the cluster's directory: the cgroups that it made, one a line.
_RECORD = "cgroups"
_SCOPE_SECONDS = 2


def cgroup_name(cluster: Path) -> str:
    """The name of a cluster's cgroup. It stays the same if the directory moves, and differs for a copy."""
    status = cluster.stat()
    return f"covey-{status.st_dev:x}-{status.st_ino:x}"


def find_layout(name: str) -> Layout:
    return choose_layout(
        name, _own_directories(), _read, lambda path: _enabled() and os.access(path, os.W_OK)
    )


def own_unified_directory() -> str | None:
    """The directory of this process's cgroup, on a host that has only version 2."""
    return _own_directories().get("")


def scope_command(name: str) -> list[str]:
    """The words that run a command in a delegated systemd scope, or none if that would not limit memory.

    A login shell's own cgroup is not delegated, but the user's systemd gives out scopes that are.
    """
    uid, program = os.geteuid(), shutil.which("systemd-run")
    manager = f"{ROOT}/user.slice/user-{uid}.slice/user@{uid}.service" if uid else ROOT
    runtime = _runtime_directory(uid)
    if not (
        program
        and _enabled()
        and "memory" in _read(f"{manager}/cgroup.controllers").split()
        and os.path.exists(f"{runtime}/systemd/private")
    ):
        return []
    user = ["env", f"XDG_RUNTIME_DIR={runtime}", program, "--user"] if uid else [program]
    # By default a scope may have far fewer processes than the login session that it leaves.
    properties = "--property=Delegate=yes", "--property=TasksMax=infinity"
    return [*user, "--scope", "--quiet", "--collect", *properties, f"--unit={_new_unit(name)}", "--"]


def _new_unit(name: str) -> str:
    return f"{name}-{os.urandom(4).hex()}.scope"


def _runtime_directory(uid: int) -> str:
    return os.environ.get("XDG_RUNTIME_DIR", f"/run/user/{uid}") if uid else "/run"


def in_scope(cluster: Path, command: list[str]) -> list[str]:
    """Wraps a command so that it runs in a delegated scope, and without one if it fails there."""
    scope = scope_command(cgroup_name(cluster))
    if not scope or "$" in "".join(command):  # some versions of systemd-run would expand it
        return command
    return ["/bin/sh", "-c", f'"$@" || {{ shift {len(scope)}; exec "$@"; }}', "sh", *scope, *command]


def join_scope(cluster: Path) -> bool:
    """Moves this process into a delegated scope, if there are any. If it returns False, use `in_scope`."""
    if not scope_command(name := cgroup_name(cluster)):
        return True
    if _read("/proc/1/comm") != "systemd\n":  # in another PID namespace, our pid names some other process
        return False
    import subprocess

    uid, manager = os.geteuid(), "org.freedesktop.systemd1"
    method = manager, "/org/freedesktop/systemd1", f"{manager}.Manager", "StartTransientUnit"
    properties = (
        f"4 PIDs au 1 {os.getpid()} Delegate b true TasksMax t {2**64 - 1} CollectMode s inactive-or-failed"
    )
    arguments = "ssa(sv)a(sa(sv))", _new_unit(name), "fail", *properties.split(), "0"
    try:
        subprocess.run(
            ["busctl", "--quiet", "--user" if uid else "--system", "call", *method, *arguments],
            env={**os.environ, "XDG_RUNTIME_DIR": _runtime_directory(uid)},
            check=True,
        )
    except (OSError, subprocess.CalledProcessError):
        return False
    deadline = time.monotonic() + _SCOPE_SECONDS  # the call only queues a job
    while (
        not (joined := is_scope_of(name, _read("/proc/self/cgroup").strip())) and time.monotonic() < deadline
    ):
        time.sleep(0.001)
    return joined


def leave_scope_root(name: str) -> None:
    """If this process is in the scope that was made for it, moves it to a child, to make room for pods."""
    with suppress(OSError):  # `find_layout` then finds no cgroup to use
        if is_scope_of(name, _read("/proc/self/cgroup").strip()) and (scope := own_unified_directory()):
            leaf = Path(scope, SUPERVISOR)
            leaf.mkdir()
            (leaf / "cgroup.procs").write_text("0")


def record_cgroups(cluster: Path, directories: Iterable[Path]) -> None:
    """Call it before making them, so that `remove_recorded_cgroups` finds them after a crash."""
    with (cluster / _RECORD).open("a") as record:
        record.write("".join(f"{directory}\n" for directory in directories))


def remove_recorded_cgroups(cluster: Path) -> None:
    """Removes the cgroups of a cluster whose pods have all ended."""
    with suppress(OSError, ValueError):
        lines, name = (cluster / _RECORD).read_text().splitlines(), cgroup_name(cluster)
        own = [path for path in map(Path, lines) if path.name == name and path.is_relative_to(ROOT)]
        if sum(map(remove_cgroup, own)) == len(own):
            (cluster / _RECORD).unlink()


def remove_own_cgroups(name: str) -> None:
    """Like `remove_recorded_cgroups`, from inside a cluster whose directory may be gone."""
    for parent in find_layout(name).parents.values():
        remove_cgroup(Path(parent, name))


def remove_cgroup(directory: Path) -> bool:
    """Removes a cgroup and those below it. Returns False if a process is still in it."""
    for parent, _, _ in os.walk(directory, topdown=False):
        with suppress(OSError):
            os.rmdir(parent)
    return not directory.exists()


def _enabled() -> bool:
    return os.environ.get(SWITCH) != "off"


def _own_directories() -> dict[str, str]:
    return own_directories(_read("/proc/self/cgroup"), _read("/proc/self/mountinfo"))


def _read(path: str) -> str:
    try:
        return Path(path).read_text(errors="surrogateescape")
    except OSError:
        return ""
