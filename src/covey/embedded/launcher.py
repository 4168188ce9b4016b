"""Starting and stopping an embedded cluster from outside it."""

import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from covey.api.errors import CoveyError
from covey.embedded.directory import ClusterDirectory
from covey.embedded.doctor import require_programs
from covey.embedded.launcher_socket import STAY, receive_report
from covey.embedded.settings import check_image_rules

_START_SECONDS = 300  # a large store on a slow disk
_STOP_SECONDS = 10
_KILL_SECONDS = 60


class Launch:
    """A cluster that lives no longer than this process, unless it is detached."""

    def __init__(
        self,
        directory: ClusterDirectory,
        flags: Mapping[str, Any],
        *,
        throwaway: bool = False,
        guest: bool = False,
    ) -> None:
        """Returns while the cluster is still starting. `flags` replace the remembered settings."""
        check_image_rules(flags.get("images", ()))
        self.directory = directory
        self.settings = replace(directory.settings(), **flags)
        self.guest_namespaces: Sequence[int] = ()
        self._throwaway = throwaway
        if not self.settings.simulate:
            require_programs()
        lock = _claim(directory)
        try:
            directory.remember(self.settings)
            self.channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            options = ["throwaway"] * throwaway + ["guest"] * guest
            arguments = [str(directory.path), str(theirs.fileno()), str(lock), *options]
            with theirs, directory.log.open("ab") as log:
                self._starter = subprocess.Popen(
                    [sys.executable, "-P", "-m", "covey.embedded.init", *arguments],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=(theirs.fileno(), lock),
                    start_new_session=True,
                )
        finally:
            os.close(lock)

    @classmethod
    def throwaway(
        cls, flags: Mapping[str, Any], path: Path | None = None, *, guest: bool = False
    ) -> "Launch":
        """A cluster whose directory goes with it."""
        directory = ClusterDirectory.at(path or Path(tempfile.gettempdir(), f"covey-{secrets.token_hex(8)}"))
        if directory.holds_cluster():
            raise CoveyError(
                f"{directory.path} holds a cluster, which a throwaway one would destroy: pass a new --dir"
            )
        return cls(directory, flags, throwaway=True, guest=guest)

    def wait_until_serving(self, *, needs_client: bool = True) -> None:
        if needs_client:  # slow to import, so overlap it with the cluster's start
            import covey.client.transport  # noqa: F401

        self._starter.wait()
        self.channel.settimeout(_START_SECONDS)
        try:
            report = receive_report(self.channel)
        except TimeoutError:
            raise CoveyError(
                f"the cluster did not start in {_START_SECONDS} s; see {self.directory.log}"
            ) from None
        if report is None:
            raise CoveyError(f"the cluster ended as it started; see {self.directory.log}")
        if report.error:
            raise CoveyError(report.error)
        self.guest_namespaces = report.namespaces

    def detach(self) -> None:
        self.channel.send(STAY)
        self.channel.close()

    def close(self) -> None:
        """Stop the cluster unless it was detached."""
        if self.channel.fileno() < 0:
            return
        self._starter.wait()
        try:
            # Nothing of a throwaway cluster is kept, so nothing in it needs time to save.
            stop(self.directory, purge=self._throwaway, graceful=not self._throwaway)
        finally:
            self.channel.close()
            for descriptor in self.guest_namespaces:
                os.close(descriptor)


def _claim(directory: ClusterDirectory) -> int:
    directory.prepare()
    previous = directory.last_process()
    if previous and previous.is_dying():
        previous.wait(_KILL_SECONDS)
    lock = directory.try_lock()
    # A killed cluster drops its lock a moment before its last pod dies, and no pod may meet its successor.
    if lock is not None and (previous is None or previous.wait(_KILL_SECONDS)):
        return lock
    if lock is not None:
        os.close(lock)
    raise CoveyError(
        f"{directory.path} is in use by a running cluster: change it with `covey apply`, "
        "stop it with `covey down`, or pass another --dir"
    )


def stop(directory: ClusterDirectory, *, purge: bool = False, graceful: bool = True) -> None:
    """Returns once every process of the cluster is gone."""
    if process := directory.last_process():
        stopped = graceful and process.wait(_STOP_SECONDS, signal.SIGTERM)
        if not stopped and not process.wait(_KILL_SECONDS, signal.SIGKILL):
            raise CoveyError(f"process {process.pid} survives SIGKILL: it may be stuck on a disk or a mount")
    if directory.is_running():
        raise CoveyError(
            f"the cluster in {directory.path} is out of reach: stop it from where it was started"
        )
    if directory.holds_cluster():
        directory.pid_file.unlink(missing_ok=True)
        if purge:
            from covey.linux.namespaces import remove_tree

            remove_tree(directory.path)
