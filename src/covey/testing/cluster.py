"""`covey.Cluster`: a cluster for the length of a `with` block."""

import asyncio
import builtins
import json
import os
import shlex
import warnings
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from subprocess import CompletedProcess
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, overload

from covey.api.errors import CoveyError
from covey.api.manifest.parse import Document, parse_manifests
from covey.api.objects import key_of, uid_of
from covey.api.selectors import Scope
from covey.api.terminal_text import printable
from covey.client.http import HttpClient
from covey.client.pod_streams import Channel, LogOptions
from covey.embedded.directory import ClusterDirectory
from covey.embedded.launcher import ClusterProcess
from covey.ops.apply import apply
from covey.ops.lookup import find_container, find_object, find_resource
from covey.ops.manifest_files import read_manifests
from covey.ops.pod_exec import relay_streams
from covey.ops.pod_logs import read_log
from covey.ops.wait import TimedOut, find_workload, network_settled, wait_for_condition, wait_ready
from covey.testing.argument_types import check_argument_types
from covey.testing.background_client import BackgroundClient
from covey.testing.faults import Faults

if TYPE_CHECKING:
    from covey.testing.inside import InsideNetwork

__tracebackhide__ = True  # pytest then shows the failing line of the test, not covey's

Manifest = str | os.PathLike[str] | Mapping[str, Any]
Word = str | os.PathLike[str] | float


class Cluster:
    """Starts on entry and stops on exit, or with this process. The arguments are the flags of `covey up`.

    With `dir`, state is kept there and resumed, and arguments left out are remembered. Without it,
    nothing is kept. With `snapshot`, it starts as a copy of that.

    Objects are named `KIND/NAME`, and a bare name is a pod's.
    """

    #: The base class of every error that covey raises.
    Error = CoveyError
    #: Set by the pytest plugin, under --covey-inside.
    _inside: ClassVar["InsideNetwork | None"] = None

    @check_argument_types
    def __init__(
        self,
        dir: str | os.PathLike[str] | None = None,
        *,
        snapshot: str | os.PathLike[str] | None = None,
        nodes: int | None = None,
        zones: int | None = None,
        images: Mapping[str, str] | None = None,
        entrypoints: Mapping[str, str] | None = None,
        offline: bool | None = None,
        simulate: bool | None = None,
        fast_probes: bool | None = None,
        disk_faults: bool | None = None,
        clock_faults: bool | None = None,
        pod_max_pids: int | None = None,
        strict: bool | None = None,
        webhooks: bool | None = None,
        network_policy: bool | None = None,
    ) -> None:
        flags = {
            "nodes": nodes,
            "zones": zones,
            "offline": offline,
            "simulate": simulate,
            "fast_probes": fast_probes,
            "disk_faults": disk_faults,
            "clock_faults": clock_faults,
            "pod_max_pids": pod_max_pids,
            "strict": strict,
            "webhooks": webhooks,
            "network_policy": network_policy,
        }
        self._flags: dict[str, Any] = {name: value for name, value in flags.items() if value is not None}
        for name, rules in (("images", images), ("entrypoints", entrypoints)):
            if rules is not None:
                self._flags[name] = tuple(rules.items())
        self._directory = ClusterDirectory.at(dir) if dir is not None else None
        self._snapshot = snapshot
        self._running: tuple[ClusterDirectory, BackgroundClient] | None = None
        self._teardown = ExitStack()
        self._attached = False

    @classmethod
    @check_argument_types
    def attach(cls, dir: str | os.PathLike[str] | None = None) -> Self:
        """Drive the cluster that runs in `dir`, or in $COVEY_DIR. Leaving a `with` block does not stop it."""
        cluster = cls()
        cluster._directory, cluster._attached = ClusterDirectory.at(dir), True
        return cluster.__enter__()

    def __enter__(self) -> Self:
        if self._running and self._attached:
            return self
        if self._running:
            raise CoveyError("this Cluster is already running")
        with ExitStack() as stack:
            directory = self._directory if self._attached and self._directory else self._start(stack)
            client = BackgroundClient(directory)
            stack.callback(client.close)
            self._running, self._teardown = (directory, client), stack.pop_all()
        return self

    def __exit__(self, _: object = None, error: object = None, __: object = None, /) -> None:
        try:
            if self._running and isinstance(error, BaseException):
                from covey.testing.artifacts import report_failure

                report_failure(self, error)
        finally:
            self._running = None
            self._teardown.close()

    def _start(self, stack: ExitStack) -> ClusterDirectory:
        inside = self._inside

        def launch() -> ClusterProcess:
            if self._directory:
                return ClusterProcess(
                    self._directory,
                    self._flags,
                    with_command=bool(inside),
                    snapshot=self._snapshot,
                    forked=True,
                )
            return ClusterProcess.temporary(
                self._flags, with_command=bool(inside), snapshot=self._snapshot, forked=True
            )

        cluster_process = inside.on_host(launch) if inside else launch()
        stack.callback(cluster_process.close)
        cluster_process.wait_until_serving()
        if self._directory:
            self._snapshot = None  # a second `with` block resumes it
        if inside:
            stack.enter_context(inside.joined(cluster_process))
        if warning := cluster_process.directory.unowned_data_warning():
            warnings.warn(warning, stacklevel=3)
        return cluster_process.directory

    @property
    def dir(self) -> Path:
        """The cluster's directory, which any covey command takes as `--dir`."""
        return self._require_running()[0].path

    @property
    def kubeconfig(self) -> Path:
        return self._require_running()[0].kubeconfig

    @property
    def faults(self) -> "Faults":
        return Faults(self._client)

    @check_argument_types
    def apply(self, *manifests: Manifest, namespace: str = "default") -> None:
        """Apply files, folders, YAML text (a string of several lines) or objects: all of them, or none."""
        documents = [document for manifest in manifests for document in _documents(manifest)]
        messages: builtins.list[str] = []

        async def work(client: HttpClient) -> None:
            await apply(client, documents, namespace, messages.append)
            await network_settled(client)

        try:
            self._client.call(work)
        except BaseException as error:
            for message in messages:  # they may list what an interrupted apply could not undo
                error.add_note(message)
            raise
        for message in messages:
            warnings.warn(message, stacklevel=2)

    @check_argument_types
    def wait(
        self, *workloads: str, condition: str | None = None, timeout: float = 60, namespace: str | None = None
    ) -> None:
        """Wait until these workloads, or all, are ready. A TimeoutError says why they are not.

        With `condition`, as TYPE or TYPE=STATUS, wait until these objects of any kind exist and have it.
        """

        async def work(client: HttpClient) -> None:
            if condition is not None:
                await wait_for_condition(client, workloads, condition, timeout, namespace or "default")
            else:
                named = [await find_workload(client, text, namespace or "default") for text in workloads]
                await wait_ready(client, named or None, timeout, namespace or "")

        self._client.call(work)

    @check_argument_types
    def get(self, name: str, *, namespace: str = "default") -> dict[str, Any]:
        return self._client.call(lambda client: find_object(client, name, namespace))[1]

    @check_argument_types
    def list(
        self, kind: str, selector: str = "", *, namespace: str = "default"
    ) -> builtins.list[dict[str, Any]]:
        async def work(client: HttpClient) -> builtins.list[dict[str, Any]]:
            resource = await find_resource(client, kind)
            scope = Scope.parse(namespace if resource.namespaced else "", selector)
            return (await client.list(resource, scope)).items

        return self._client.call(work)

    @check_argument_types
    def delete(self, name: str, *, force: bool = False, namespace: str = "default") -> None:
        """Begin the deletion. `force` allows no grace period."""

        async def work(client: HttpClient) -> None:
            resource, obj = await find_object(client, name, namespace)
            await client.delete(resource, key_of(obj), if_uid=uid_of(obj), grace=0 if force else None)

        self._client.call(work)

    @check_argument_types
    def restart(self, name: str, *, namespace: str = "default") -> None:
        """Begin to replace this workload's pods, all at once. They keep their claims."""
        from covey.ops.restart import restart

        self._client.call(lambda client: restart(client, [name], namespace))

    @check_argument_types
    def logs(
        self, pod: str, *, container: str = "", previous: bool = False, namespace: str = "default"
    ) -> str:
        async def work(client: HttpClient) -> str:
            found, chosen = await find_container(client, pod, container, namespace)
            return await read_log(client, found, chosen, LogOptions(previous=previous))

        return self._client.call(work)

    @overload
    def exec(
        self,
        pod: str,
        *command: Word,
        container: str = ...,
        input: str | bytes | None = ...,
        text: Literal[True] = ...,
        check: bool = ...,
        timeout: float | None = ...,
        namespace: str = ...,
    ) -> CompletedProcess[str]: ...

    @overload
    def exec(
        self,
        pod: str,
        *command: Word,
        container: str = ...,
        input: str | bytes | None = ...,
        text: Literal[False],
        check: bool = ...,
        timeout: float | None = ...,
        namespace: str = ...,
    ) -> CompletedProcess[bytes]: ...

    @check_argument_types
    def exec(
        self,
        pod: str,
        *command: object,
        container: str = "",
        input: str | bytes | None = None,
        text: bool = True,
        check: bool = True,
        timeout: float | None = 60,
        namespace: str = "default",
    ) -> CompletedProcess[Any]:
        """Run a command in a pod. With `check`, a failure raises CalledProcessError.

        Output is bytes with `text=False`.
        """
        if not command or any(isinstance(word, builtins.list | tuple) for word in command):
            raise TypeError('give the command word by word, as in exec("web-0", "ls", "/")')
        words = tuple(map(_word, command))
        data_in = input.encode() if isinstance(input, str) else input
        output = {Channel.STDOUT: bytearray(), Channel.STDERR: bytearray()}

        async def work(client: HttpClient) -> int:
            found, chosen = await find_container(client, pod, container, namespace)
            session = await client.exec(key_of(found), chosen, words, stdin=input is not None)
            stdin = None if data_in is None else _single_chunk(data_in)
            try:
                async with asyncio.timeout(timeout):
                    return await relay_streams(
                        session, stdin, lambda channel, data: output[channel].extend(data)
                    )
            except TimeoutError:
                printed = b"".join(output.values())[-2000:].decode(errors="replace")
                message = f"`{shlex.join(words)}` in pod {pod} did not end in {timeout:g} s"
                raise TimedOut(
                    printable(f"{message}, and printed:\n{printed}" if printed else message)
                ) from None

        code = self._client.call(work)
        streams = (data.decode(errors="replace") if text else bytes(data) for data in output.values())
        done: CompletedProcess[Any] = CompletedProcess(words, code, *streams)
        try:
            if check:
                done.check_returncode()
        except Exception as error:
            stderr = output[Channel.STDERR].decode(errors="replace")
            error.add_note(printable(f"in pod {pod}, with stderr: {stderr}"))
            raise
        return done

    @check_argument_types
    @contextmanager
    def forward(self, name: str, port: int, *, namespace: str = "default") -> Iterator[str]:
        """Reach a TCP port of a pod, workload or Service from this process. Yields `127.0.0.1:PORT`."""
        from covey.ops.port_forward import port_forward

        with self._client.enter_context(
            lambda client: port_forward(client, name, namespace, port)
        ) as local_port:
            yield f"127.0.0.1:{local_port}"

    @check_argument_types
    def why(self, name: str, *, namespace: str = "default") -> str:
        """Explain what this object is waiting for and what to do, as `covey why` does."""
        from covey.ops.why.explain import explain_object

        return str(self._client.call(lambda client: explain_object(client, name, namespace)))

    @check_argument_types
    def snapshot(self, path: str | os.PathLike[str]) -> None:
        """Save the objects, volumes and flags of this instant in a new folder, for `Cluster(snapshot=)`."""
        from covey.embedded.snapshot.request import request_snapshot

        self._client.call(lambda client: request_snapshot(client, path))

    def timeline(self) -> builtins.list[dict[str, Any]]:
        """What has happened so far, in order, as `covey timeline -o json` prints it."""
        from covey.ops.timeline.reader import public_entry, read_timeline

        directory = self.dir
        return list(map(public_entry, self._client.call(lambda client: read_timeline(client, directory))))

    @check_argument_types
    def save_artifacts(self, dir: str | os.PathLike[str]) -> Path:
        """Write the timeline, every container's log and the objects to `dir`. Returns the page's path."""
        from covey.testing.artifacts import save_cluster_artifacts

        return save_cluster_artifacts(self, Path(dir))

    @property
    def _client(self) -> BackgroundClient:
        return self._require_running()[1]

    def _require_running(self) -> tuple[ClusterDirectory, BackgroundClient]:
        if self._running is None:
            raise CoveyError("this Cluster is not running: use it in a `with` block")
        return self._running


def _documents(manifest: Manifest) -> list[Document]:
    if isinstance(manifest, Mapping):
        return parse_manifests(json.dumps(dict(manifest)).encode(), "the given object")
    if isinstance(manifest, str) and "\n" in manifest:
        return parse_manifests(manifest.encode(), "the given text")
    return read_manifests([os.fspath(manifest)])


def _word(value: object) -> str:
    if isinstance(value, str | os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, int | float):
        return str(value)
    raise TypeError(
        f"Cluster.exec(): command must be str or PathLike or a number, not {type(value).__name__}"
    )


async def _single_chunk(data: bytes) -> AsyncIterator[bytes]:
    yield data
