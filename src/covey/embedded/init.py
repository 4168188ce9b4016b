"""The init process of a cluster.

`python -m covey.embedded.init DIR LAUNCHER_FD LOCK_FD [temporary] [with-command] [from=SNAPSHOT]`
`python -m covey.embedded.init --fork-server OWNER_FD` runs the same in a fork, once for each request.

It creates the namespaces and forks PID 1, which forks the supervisor. The kernel kills a PID namespace when
its PID 1 exits, so no process outlives it. Keep this module's imports light: PID 1 holds them for as long as
the cluster runs.
"""

import os
import resource
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path

from covey.api.errors import CoveyError
from covey.embedded.directory import ClusterDirectory
from covey.embedded.fork_request import FORK_SERVER
from covey.embedded.launcher_socket import StartResult, send_start_result
from covey.linux.cgroups.host import cgroup_name, leave_scope_root, remove_own_cgroups
from covey.linux.namespaces import enter_mount_namespace, enter_user_namespace, mount_own_proc
from covey.linux.process_identity import ProcessIdentity
from covey.linux.syscalls import Namespace, unshare

_STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP}
_SIGNALS = {*_STOP_SIGNALS, signal.SIGCHLD}


def main(path: str, launcher_fd: str, lock_fd: str, *options: str) -> int:
    directory, launcher = ClusterDirectory.at(path), socket.socket(fileno=int(launcher_fd))
    for descriptor in (launcher_fd, lock_fd):
        os.set_inheritable(int(descriptor), False)
    os.umask(0o022)
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if the launcher ignores it, no child can be waited for
    signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
    isolated = not directory.settings().simulate
    cgroup = cgroup_name(directory.path)
    try:
        if isolated:
            leave_scope_root(cgroup)
            enter_user_namespace()
            unshare(Namespace.PID)
        if init_pid := os.fork():
            return _record_process(directory, launcher, init_pid)
        if isolated:
            enter_mount_namespace()
            mount_own_proc()
    except OSError as error:
        from covey.embedded.doctor import explain_namespace_failure

        send_start_result(launcher, StartResult(explain_namespace_failure(error)))
        return 1
    if isolated and (supervisor := os.fork()):
        launcher.close()
        code = _reap_until_exit(supervisor)
        remove_own_cgroups(cgroup)
    else:
        code = _supervise(directory, launcher, int(lock_fd), isolated, options)
        if isolated:
            return code
    if not directory.was_replaced(int(lock_fd)):  # or the files there are another cluster's
        directory.pid_file.unlink(missing_ok=True)
        if "temporary" in options:
            from covey.embedded.purge import purge_directory

            purge_directory(directory)
    return code


def _record_process(directory: ClusterDirectory, launcher: socket.socket, init_pid: int) -> int:
    try:
        directory.record_process(ProcessIdentity.of_child(init_pid))
    except OSError as error:
        os.kill(init_pid, signal.SIGKILL)  # nothing could find it to stop it
        os.waitpid(init_pid, 0)
        send_start_result(launcher, StartResult(f"cannot write in {directory.path}: {error.strerror}"))
        return 1
    return 0


def _supervise(
    directory: ClusterDirectory, launcher: socket.socket, lock: int, isolated: bool, options: tuple[str, ...]
) -> int:
    if isolated:
        enter_mount_namespace()  # so that PID 1, which may remove the directory, never sees a pod's mounts
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGCHLD})
    from covey.embedded.supervisor import supervise

    snapshot = next((each.removeprefix("from=") for each in options if each.startswith("from=")), None)
    if snapshot and (problem := _restore(snapshot, directory, durably="temporary" not in options)):
        send_start_result(launcher, StartResult(problem))
        return 1
    return supervise(directory, launcher, lock, with_command="with-command" in options)


def _restore(snapshot: str, directory: ClusterDirectory, *, durably: bool) -> str | None:
    from covey.embedded.snapshot.restore import restore_snapshot

    try:
        restore_snapshot(Path(snapshot), directory, durably=durably)
    except CoveyError as error:
        return str(error)
    except OSError as error:
        return f"cannot copy the snapshot {snapshot} to {directory.path}: {error.strerror}"
    return None


def _reap_until_exit(supervisor: int) -> int:
    """Forward stop signals and reap orphans. When the supervisor exits, kill every other process."""
    code = 1
    with suppress(ChildProcessError):
        while True:
            if signal.sigwait(_SIGNALS) in _STOP_SIGNALS:
                with suppress(ProcessLookupError):
                    os.kill(supervisor, signal.SIGTERM)
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == supervisor:
                    code = os.waitstatus_to_exitcode(ended[1])
                    _kill_own_namespace()
    return code


def _kill_own_namespace() -> None:
    if os.getpid() == 1:  # anywhere else, -1 would mean all of the user's processes
        with suppress(ProcessLookupError):
            os.kill(-1, signal.SIGKILL)


def _serve_forks(owner_fd: str) -> int:
    from covey.embedded.fork_server import serve

    arguments = serve(socket.socket(fileno=int(owner_fd)))
    return main(*arguments) if arguments else 0


if __name__ == "__main__":
    exit_code = _serve_forks(sys.argv[2]) if sys.argv[1] == FORK_SERVER else main(*sys.argv[1:])
    with suppress(OSError):  # the disk may be full
        sys.stderr.flush()
    os._exit(exit_code)  # the store is committed, and freeing a large cluster's objects is slow
