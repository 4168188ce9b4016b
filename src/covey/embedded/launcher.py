"""Starts and stops a cluster's processes, on behalf of a command or `covey.Cluster`."""

import os
import secrets
import signal
import socket
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from covey.api.errors import CoveyError
from covey.embedded.directory import ClusterDirectory, Lock
from covey.embedded.doctor import require_programs
from covey.embedded.host_change import host_change
from covey.embedded.launcher_socket import receive_start_result, send_detach
from covey.embedded.settings import check_entrypoint_rules, check_image_rules
from covey.embedded.spawn import Spawn, spawner
from covey.linux.cgroups.host import remove_recorded_cgroups
from covey.linux.files import explain_full_disk
from covey.linux.process_identity import ProcessIdentity

_START_SECONDS = 300  # a large store on a slow disk
_STOP_SECONDS = 10
_KILL_SECONDS = 60
_MAX_GRACE_SECONDS = 2_000_000  # poll() takes 31 bits of milliseconds
_POLL_SECONDS = 0.02  # only while another command is at work in the same directory


class ClusterProcess:
    """A cluster that this process started. It stops when this process exits, unless it is detached."""

    def __init__(
        self,
        directory: ClusterDirectory,
        flags: Mapping[str, Any],
        *,
        temporary: bool = False,
        with_command: bool = False,
        snapshot: str | os.PathLike[str] | None = None,
        forked: bool = False,
    ) -> None:
        """Start the cluster, and return without waiting for it to serve.

        `flags` override the saved settings, or the snapshot's. `with_command` prepares the namespaces that
        the command of `covey run` joins. `forked` is for a process that may start many clusters.
        """
        check_image_rules(flags.get("images", ()))
        check_entrypoint_rules(flags.get("entrypoints", ()))
        self.directory = directory
        #: Read now, since the cluster replaces the record as it starts.
        self.host_change = host_change(directory)
        options = [name for name, on in (("temporary", temporary), ("with-command", with_command)) if on]
        if snapshot is None:
            self.settings = replace(directory.settings(), **flags)
        else:
            from covey.embedded.snapshot.restore import read_snapshot, require_no_state

            source = Path(os.path.realpath(os.path.expanduser(snapshot)))
            self.settings = replace(read_snapshot(source).settings, **flags)
            require_no_state(directory)
            options.append(f"from={source}")
        self.command_namespaces: Sequence[int] = ()
        self._temporary = temporary
        self._process: ProcessIdentity | None = None
        if not self.settings.simulate:
            require_programs()
        try:
            with spawner(forked=forked) as spawn:
                self._start(options, spawn)
        except OSError as error:
            raise self._start_error(f"cannot start a cluster in {directory.path}: {error.strerror}") from None

    def _start(self, options: Sequence[str], spawn: Spawn) -> None:
        directory = self.directory
        with ExitStack() as always, ExitStack() as on_failure:
            lock = _lock_directory(directory)
            always.callback(os.close, lock)
            self._wanted = directory.mark_wanted()
            on_failure.callback(os.close, self._wanted)
            os.ftruncate(lock, 0)  # tells `down` that a process is about to be recorded
            (directory.path / ".gitignore").write_text("*\n")
            directory.save_settings(self.settings)
            remove_recorded_cgroups(directory.path)
            self._socket, child_socket = socket.socketpair(type=socket.SOCK_SEQPACKET)
            on_failure.enter_context(self._socket)
            with child_socket, directory.log.open("ab") as log:
                descriptors = child_socket.fileno(), lock, log.fileno()
                self._spawned = spawn(directory.path, options, self.settings.simulate, *descriptors)
            on_failure.pop_all()

    def _start_error(self, message: str) -> CoveyError:
        full = explain_full_disk(self.directory.path)
        return CoveyError(f"{message}\n{full}" if full else message)

    @classmethod
    def temporary(
        cls,
        flags: Mapping[str, Any],
        path: Path | None = None,
        *,
        with_command: bool = False,
        snapshot: str | os.PathLike[str] | None = None,
        forked: bool = False,
    ) -> "ClusterProcess":
        """Start a cluster whose directory is removed when it stops."""
        directory = ClusterDirectory.at(path or Path(tempfile.gettempdir(), f"covey-{secrets.token_hex(8)}"))
        if directory.has_cluster() or os.path.exists(directory.store):
            raise CoveyError(
                f"{directory.path} holds a cluster, which a throwaway one would destroy: pass a new --dir"
            )
        return cls(
            directory, flags, temporary=True, with_command=with_command, snapshot=snapshot, forked=forked
        )

    def wait_until_serving(self, *, needs_client: bool = True) -> None:
        if needs_client:  # aiohttp is slow to import, so do it while the cluster starts
            import covey.client.transport  # noqa: F401

        self._wait_for_record()
        self._socket.settimeout(_START_SECONDS)
        try:
            result = receive_start_result(self._socket)
        except TimeoutError:
            raise CoveyError(
                f"the cluster did not start in {_START_SECONDS} s; see {self.directory.log}"
            ) from None
        if result is None:
            raise self._start_error(
                f"the cluster was stopped, or failed, as it started; see {self.directory.log}"
            )
        if result.error:
            raise self._start_error(result.error)
        self.command_namespaces = result.namespaces

    def detach(self) -> None:
        """Let the cluster keep running after this process exits."""
        try:
            send_detach(self._socket, self._wanted)
        except ConnectionError:
            raise CoveyError("the cluster was stopped as it started") from None
        self._release()

    def close(self) -> None:
        """Stop the cluster unless it was detached."""
        if self._socket.fileno() < 0:
            return
        try:
            self._wait_for_record()
            if self.directory.last_process() == self._process:  # or another cluster has the directory now
                stop_cluster(self.directory, purge=self._temporary)
        finally:
            self._release()

    def _wait_for_record(self) -> None:
        self._spawned()
        self._process = self._process or self.directory.last_process()

    def _release(self) -> None:
        self._socket.close()
        for descriptor in (self._wanted, *self.command_namespaces):
            os.close(descriptor)


def _lock_directory(directory: ClusterDirectory) -> int:
    """Return the descriptor of the directory's lock, once no process of an earlier run is left."""
    directory.prepare()
    deadline = time.monotonic() + _KILL_SECONDS
    while (lock := directory.try_lock()) is None:
        previous = directory.last_process()
        wanted = directory.is_locked(Lock.WANTED) and not (previous and previous.is_dying())
        if wanted or time.monotonic() > deadline:
            raise _in_use(directory)
        time.sleep(_POLL_SECONDS)  # the cluster is stopping
        directory.prepare()
    with ExitStack() as on_failure:
        on_failure.callback(os.close, lock)
        directory.require_no_purge()
        # A killed cluster loses its lock just before its last pod dies. Wait, so that no pod runs twice.
        if (previous := directory.last_process()) and not previous.wait(_KILL_SECONDS):
            raise _in_use(directory)
        on_failure.pop_all()
    return lock


def _in_use(directory: ClusterDirectory) -> CoveyError:
    return CoveyError(
        f"{directory.path} is in use by a running cluster: change it with `covey apply`, "
        "stop it with `covey down`, or pass another --dir"
    )


def stop_cluster(directory: ClusterDirectory, *, purge: bool = False, grace: float = 0) -> None:
    """Stop the cluster, and return once all of its processes have exited. Its pods may take `grace` more."""
    lock = _stop_and_lock(directory, _STOP_SECONDS + min(grace, _MAX_GRACE_SECONDS))
    try:
        remove_recorded_cgroups(directory.path)
        if purge and (lock is not None or directory.purge_marker.exists()):
            from covey.embedded.purge import purge_directory

            purge_directory(directory)
        elif lock is not None:
            directory.pid_file.unlink(missing_ok=True)
    finally:
        if lock is not None:
            os.close(lock)


def _stop_and_lock(directory: ClusterDirectory, seconds: float) -> int | None:
    """Return the directory's lock, or None if there is no lock file. A cluster that is starting holds the
    lock before its process is on record, so this may have to wait for that."""
    began = time.monotonic()
    while True:
        if process := directory.last_process():
            stopped = process.wait(seconds, signal.SIGTERM)
            if not stopped and not process.wait(_KILL_SECONDS, signal.SIGKILL):
                raise CoveyError(
                    f"process {process.pid} survives SIGKILL: it may be stuck on a disk or a mount"
                )
        try:
            if (lock := directory.try_lock()) is not None:
                return lock
        except FileNotFoundError:
            return None
        if time.monotonic() - began > (seconds if process else _KILL_SECONDS):
            raise CoveyError(
                f"the cluster in {directory.path} is out of reach: stop it from where it was started"
            )
        time.sleep(_POLL_SECONDS)
