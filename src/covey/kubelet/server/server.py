"""Serves the logs, exec, attach and port-forward requests that the API server passes to the kubelet."""

import asyncio
import os
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import suppress

from covey.api.errors import ApiError, BadRequest, Unavailable
from covey.api.objects import Key
from covey.client.pod_streams import ExecSession, LogOptions
from covey.client.pod_usage import Usage
from covey.kubelet.container.instance import ContainerInstance
from covey.kubelet.container.status import restart_count_for_logs
from covey.kubelet.container.worker import ContainerWorker
from covey.kubelet.pod.worker import PodWorker
from covey.kubelet.probes.handlers import dial
from covey.kubelet.server.attach import AttachSession
from covey.kubelet.server.exec import ExecProcess
from covey.linux.sandbox.sandbox import SandboxError


class KubeletServer:
    """Implements PodStreams and UsageProvider. Unlike upstream's server, it is called in-process."""

    def __init__(self, find: Callable[[Key], PodWorker]) -> None:
        self._find = find

    async def logs(self, pod: Key, container: str, options: LogOptions) -> AsyncGenerator[bytes, None]:
        found = self._container(pod, container)
        restart_count = restart_count_for_logs(found.status, previous=options.previous)
        if restart_count is not None:
            return found.log(restart_count).read(options)
        if options.previous:
            raise BadRequest(f'previous terminated container "{container}" in pod "{pod.name}" not found')
        reason = found.status["state"]["waiting"]["reason"]
        raise BadRequest(f'container "{container}" in pod "{pod.name}" is waiting to start: {reason}')

    async def exec(
        self, pod: Key, container: str, command: Sequence[str], *, stdin: bool = False, tty: bool = False
    ) -> ExecSession:
        instance = self._instance(pod, container)
        try:
            return await ExecProcess.start(instance.sandbox, command, stdin=stdin, tty=tty)
        except (SandboxError, OSError) as error:
            raise BadRequest(f'cannot exec in container "{container}" of pod "{pod.name}": {error}') from None

    async def attach(
        self, pod: Key, container: str, *, stdin: bool = False, tty: bool = False
    ) -> ExecSession:
        instance = self._instance(pod, container)
        return AttachSession(
            instance.sandbox.stdio, stdin=stdin, stdin_once=bool(instance.container.get("stdinOnce"))
        )

    async def connect(self, pod: Key, port: int) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        network = self._find(pod).state.network
        if network is None:
            raise BadRequest(f'pod "{pod.name}" is not running')
        if not 0 < port < 65536:
            raise BadRequest(f"{port} is not a port number")
        try:
            connection = await network.socket()
            await dial(connection, "127.0.0.1", port)
        except OSError as error:
            cause = os.strerror(error.errno).lower() if error.errno else error
            raise Unavailable(f'cannot connect to localhost:{port} in pod "{pod.name}": {cause}') from None
        return await asyncio.open_connection(sock=connection)

    async def usage(self, pods: Sequence[Key]) -> Mapping[Key, Mapping[str, Usage]]:
        from covey.kubelet.resources.usage import measure_usage

        names, containers = {}, {}
        for key in pods:
            with suppress(ApiError):  # it is gone, or has no node
                worker = self._find(key)
                resources = worker.state.resources
                for instance in worker.instances:
                    pid, name = instance.sandbox.pid, instance.container["name"]
                    names[pid] = key, name
                    containers[pid] = resources.limits_of(name) if resources else None
        used: dict[Key, dict[str, Usage]] = {}
        for pid, usage in sorted((await measure_usage(containers)).items()):
            key, name = names[pid]
            used.setdefault(key, {})[name] = usage
        return used

    def pid_of(self, pod: Key, container: str) -> int:
        return self._instance(pod, container).sandbox.pid

    def _instance(self, pod: Key, container: str) -> ContainerInstance:
        if (instance := self._container(pod, container).instance) is None:
            raise BadRequest(f'container "{container}" in pod "{pod.name}" is not running')
        return instance

    def _container(self, pod: Key, name: str) -> ContainerWorker:
        for container in self._find(pod).containers:
            if container.name == name:
                return container
        raise BadRequest(f"container {name} is not valid for pod {pod.name}")
