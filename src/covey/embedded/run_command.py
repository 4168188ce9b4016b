"""Runs the command of `covey run` as the user, on the host's files, in the cluster's network and DNS.

`python -m covey.embedded.run_command USER_FD PID_FD NET_FD DIR COMMAND...`
"""

import os
import re
import shutil
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from covey.api.well_known import CLUSTER_DOMAIN, DNS_IP
from covey.linux.ids import IdRange
from covey.linux.namespaces import enter_mount_namespace, map_single_id, mount_own_proc
from covey.linux.syscalls import Mount, Namespace, mount, setns, unshare

_RESOLV_CONF = (
    f"search default.svc.{CLUSTER_DOMAIN} svc.{CLUSTER_DOMAIN} {CLUSTER_DOMAIN}\n"
    f"nameserver {DNS_IP}\noptions ndots:5\n"
)
_NSCD_DIRECTORY = Path("/var/run/nscd")


def main(user_fd: str, pid_fd: str, net_fd: str, directory: str, *command: str) -> int:
    uid, gid = os.geteuid(), os.getegid()
    for descriptor, namespace in (
        (user_fd, Namespace.USER),
        (pid_fd, Namespace.PID),
        (net_fd, Namespace.NET),
    ):
        setns(int(descriptor), namespace)
        os.close(int(descriptor))
    if (child := os.fork()) == 0:
        enter_mount_namespace()
        mount_own_proc()
        use_cluster_dns(Path(directory))
        if uid:  # run with the user's own uid, not as the namespace's root
            unshare(Namespace.USER)
            map_single_id(IdRange(uid, 0, 1), IdRange(gid, 0, 1))
        exec_command(command)
    return wait_forwarding_signals(child)


def exec_command(command: Sequence[str]) -> NoReturn:
    """Replace this process with the command, or exit with 126 or 127 as a shell would."""
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvp(command[0], list(command))
    except OSError as error:
        # A directory on PATH that cannot be searched makes a missing command look like a forbidden one.
        on_path = "/" in command[0] or shutil.which(command[0], os.F_OK)
        cause = error.strerror if on_path else "command not found"
        print(f"covey: cannot run {command[0]!r}: {cause}", file=sys.stderr)
        os._exit(127 if isinstance(error, FileNotFoundError) or not on_path else 126)


def wait_forwarding_signals(child: int) -> int:
    """Wait for the child, forwarding SIGTERM, and return its exit code as a shell would.

    SIGINT and SIGQUIT are ignored here, because the terminal sends them to the child too.
    """

    def forward(number: int, _: object) -> None:
        with suppress(ProcessLookupError):
            os.kill(child, number)

    handlers = {signal.SIGINT: signal.SIG_IGN, signal.SIGQUIT: signal.SIG_IGN}
    before = {
        number: signal.signal(number, handlers.get(number, forward)) for number in (*handlers, signal.SIGTERM)
    }
    try:
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    return code if code >= 0 else 128 - code


def use_cluster_dns(directory: Path) -> None:
    """Point this mount namespace's resolver at cluster DNS, by files that are kept in `directory`."""
    # systemd-resolved and nscd answer over Unix sockets, which would bypass resolv.conf.
    nsswitch = Path("/etc/nsswitch.conf")
    replacements = {Path("/etc/resolv.conf"): _RESOLV_CONF}
    if nsswitch.exists():
        replacements[nsswitch] = re.sub(r"(?m)^hosts:.*$", "hosts: files dns", nsswitch.read_text())
    for target, text in replacements.items():
        source = directory / f"command-{target.name}"
        source.write_text(text)
        mount(source, target, flags=Mount.BIND)
    if _NSCD_DIRECTORY.is_dir():
        mount("tmpfs", _NSCD_DIRECTORY, "tmpfs")


if __name__ == "__main__":
    try:
        sys.exit(main(*sys.argv[1:]))
    except OSError as failure:
        sys.exit(f"covey: cannot join the cluster's network: {failure}")
