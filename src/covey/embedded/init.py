"""The init process of a cluster.

`python -m covey.embedded.init DIR LAUNCHER_FD LOCK_FD [temporary] [with-command]`

It creates the namespaces and forks PID 1, which forks the supervisor. The kernel kills a PID namespace when
its PID 1 exits, so no process outlives it. Keep this module's imports light: PID 1 holds them for as long as
the cluster runs.
"""

import os
import resource
import shutil
import signal
import socket
import sys
from contextlib import suppress

from covey.embedded.directory import ClusterDirectory
from covey.embedded.launcher_socket import StartResult, send_start_result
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
    signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
    isolated = not directory.settings().simulate
    try:
        if isolated:
            enter_user_namespace()
            unshare(Namespace.PID)
        if init_pid := os.fork():
            directory.record_process(ProcessIdentity.of_child(init_pid))
            return 0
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
    else:
        code = _supervise(directory, launcher, isolated=isolated, with_command="with-command" in options)
        if isolated:
            return code
    if "temporary" in options:
        shutil.rmtree(directory.path, ignore_errors=True)
    directory.pid_file.unlink(missing_ok=True)
    return code


def _supervise(
    directory: ClusterDirectory, launcher: socket.socket, *, isolated: bool, with_command: bool
) -> int:
    if isolated:
        enter_mount_namespace()  # so that PID 1, which may remove the directory, never sees a pod's mounts
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
    from covey.embedded.supervisor import supervise

    return supervise(directory, launcher, with_command=with_command)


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


if __name__ == "__main__":
    exit_code = main(*sys.argv[1:])
    sys.stderr.flush()
    os._exit(exit_code)  # the store is committed, and freeing a large cluster's objects is slow
