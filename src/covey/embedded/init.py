"""A cluster's first process: `python -m covey.embedded.init DIR CHANNEL_FD LOCK_FD [throwaway] [guest]`.

It makes the namespaces and forks PID 1, which forks the supervisor. The kernel kills a PID namespace
with its first process, so nothing outlives PID 1, however it ends. Keep this module's imports light:
PID 1 holds them for as long as the cluster runs.
"""

import os
import resource
import shutil
import signal
import socket
import sys
from contextlib import suppress

from covey.embedded.directory import ClusterDirectory
from covey.embedded.launcher_socket import Report, send_report
from covey.linux.namespaces import enter_mount_namespace, enter_user_namespace, mount_own_proc
from covey.linux.process_identity import ProcessIdentity
from covey.linux.syscalls import Namespace, unshare

_STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP}
_SIGNALS = {*_STOP_SIGNALS, signal.SIGCHLD}


def main(path: str, channel_fd: str, lock_fd: str, *options: str) -> int:
    directory, channel = ClusterDirectory.at(path), socket.socket(fileno=int(channel_fd))
    for descriptor in (channel_fd, lock_fd):
        os.set_inheritable(int(descriptor), False)
    os.umask(0o022)
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
    isolated = not directory.settings().simulate
    try:
        if isolated:
            enter_user_namespace()
            unshare(Namespace.PID)
        if first := os.fork():
            directory.record_process(ProcessIdentity.of_child(first))
            return 0
        if isolated:
            enter_mount_namespace()
            mount_own_proc()
    except OSError as error:
        from covey.embedded.doctor import explain_namespace_failure

        send_report(channel, Report(explain_namespace_failure(error)))
        return 1
    if isolated and (supervisor := os.fork()):
        channel.close()
        code = _reap_until_end_of(supervisor)
    else:
        code = _supervise(directory, channel, isolated=isolated, guest="guest" in options)
        if isolated:
            return code
    if "throwaway" in options:
        shutil.rmtree(directory.path, ignore_errors=True)
    directory.pid_file.unlink(missing_ok=True)
    return code


def _supervise(directory: ClusterDirectory, channel: socket.socket, *, isolated: bool, guest: bool) -> int:
    if isolated:
        enter_mount_namespace()  # so that PID 1, which may remove the directory, never sees a pod's mounts
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
    from covey.embedded.supervisor import supervise

    return supervise(directory, channel, guest=guest)


def _reap_until_end_of(supervisor: int) -> int:
    """Pass stop signals on and reap orphans; when the supervisor ends, end all the rest."""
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
    os._exit(exit_code)  # all is committed, and freeing a large cluster object by object is slow
