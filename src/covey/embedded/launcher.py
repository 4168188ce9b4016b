"""Starts and stops a cluster's processes, on behalf of a command or `covey.Cluster`."""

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
from covey.embedded.launcher_socket import DETACH, receive_start_result
from covey.embedded.settings import check_image_rules

_START_SECONDS = 300  # a large store on a slow disk
_STOP_SECONDS = 10
_KILL_SECONDS = 60


class ClusterProcess:
    """A cluster that this process started. It stops when this process exits, unless it is detached."""

    def __init__(
        self,
        directory: ClusterDirectory,
        flags: Mapping[str, Any],
        *,
        temporary: bool = False,
        with_command: bool = False,
    ) -> None:
        """Start the cluster, and return without waiting for it to serve.

        `flags` override the saved settings. `with_command` prepares the namespaces that the command of `covey
        run` joins.
        """
        check_image_rules(flags.get("images", ()))
        self.directory = directory
        self.settings = replace(directory.settings(), **flags)
        self.command_namespaces: Sequence[int] = ()
        self._temporary = temporary
        if not self.settings.simulate:
            require_programs()
        lock = _lock_directory(directory)
        try:
            directory.save_settings(self.settings)
            self._socket, child_socket = socket.socketpair(type=socket.SOCK_SEQPACKET)
            options = [name for name, on in (("temporary", temporary), ("with-command", with_command)) if on]
            arguments = [str(directory.path), str(child_socket.fileno()), str(lock), *options]
            with child_socket, directory.log.open("ab") as log:
                self._init = subprocess.Popen(
                    [sys.executable, "-P", "-m", "covey.embedded.init", *arguments],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=(child_socket.fileno(), lock),
                    start_new_session=True,
                )
        finally:
            os.close(lock)

    @classmethod
    def temporary(
        cls, flags: Mapping[str, Any], path: Path | None = None, *, with_command: bool = False
    ) -> "ClusterProcess":
        """Start a cluster whose directory is removed when it stops."""
        directory = ClusterDirectory.at(path or Path(tempfile.gettempdir(), f"covey-{secrets.token_hex(8)}"))
        if directory.has_cluster():
            raise CoveyError(
                f"{directory.path} holds a cluster, which a throwaway one would destroy: pass a new --dir"
            )
        return cls(directory, flags, temporary=True, with_command=with_command)

    def wait_until_serving(self, *, needs_client: bool = True) -> None:
        if needs_client:  # aiohttp is slow to import, so do it while the cluster starts
            import covey.client.transport  # noqa: F401

        self._init.wait()
        self._socket.settimeout(_START_SECONDS)
        try:
            result = receive_start_result(self._socket)
        except TimeoutError:
            raise CoveyError(
                f"the cluster did not start in {_START_SECONDS} s; see {self.directory.log}"
            ) from None
        if result is None:
            raise CoveyError(f"the cluster ended as it started; see {self.directory.log}")
        if result.error:
            raise CoveyError(result.error)
        self.command_namespaces = result.namespaces

    def detach(self) -> None:
        """Let the cluster keep running after this process exits."""
        self._socket.send(DETACH)
        self._socket.close()

    def close(self) -> None:
        """Stop the cluster unless it was detached."""
        if self._socket.fileno() < 0:
            return
        self._init.wait()
        try:
            # A temporary cluster's data is discarded, so its pods need no grace period.
            stop_cluster(self.directory, purge=self._temporary, graceful=not self._temporary)
        finally:
            self._socket.close()
            for descriptor in self.command_namespaces:
                os.close(descriptor)


def _lock_directory(directory: ClusterDirectory) -> int:
    """Return the descriptor of the directory's lock, once no process of an earlier run is left."""
    directory.prepare()
    previous = directory.last_process()
    if previous and previous.is_dying():
        previous.wait(_KILL_SECONDS)
    lock = directory.try_lock()
    # A killed cluster loses its lock just before its last pod dies. Wait, so that no pod runs twice at once.
    if lock is not None and (previous is None or previous.wait(_KILL_SECONDS)):
        return lock
    if lock is not None:
        os.close(lock)
    raise CoveyError(
        f"{directory.path} is in use by a running cluster: change it with `covey apply`, "
        "stop it with `covey down`, or pass another --dir"
    )


def stop_cluster(directory: ClusterDirectory, *, purge: bool = False, graceful: bool = True) -> None:
    """Stop the cluster, and return once all of its processes have exited."""
    if process := directory.last_process():
        stopped = graceful and process.wait(_STOP_SECONDS, signal.SIGTERM)
        if not stopped and not process.wait(_KILL_SECONDS, signal.SIGKILL):
            raise CoveyError(f"process {process.pid} survives SIGKILL: it may be stuck on a disk or a mount")
    if directory.is_running():
        raise CoveyError(
            f"the cluster in {directory.path} is out of reach: stop it from where it was started"
        )
    if directory.has_cluster():
        directory.pid_file.unlink(missing_ok=True)
        if purge:
            from covey.linux.namespaces import remove_tree

            remove_tree(directory.path)
