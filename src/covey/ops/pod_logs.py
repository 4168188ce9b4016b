"""Reads and follows container logs, and merges those of many containers into one stream of lines."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import aclosing, suppress
from dataclasses import replace

from covey.api.errors import BadRequest, NotFound
from covey.api.objects import Obj, dig, key_of, name_of, namespace_of, uid_of
from covey.api.pods import container_statuses
from covey.client.pod_streams import LogOptions, PodStreams

_MAX_LINE_BYTES = 64 * 1024

#: Called with the source's name and a line without its newline.
OnLine = Callable[[str, str], None]


async def read_log(streams: PodStreams, pod: Obj, container: str, options: LogOptions) -> str:
    async with aclosing(await streams.logs(key_of(pod), container, options)) as chunks:
        return b"".join([chunk async for chunk in chunks]).decode(errors="replace")


async def lines_of(chunks: AsyncIterator[bytes]) -> AsyncIterator[str]:
    partial = b""
    async for chunk in chunks:
        *lines, partial = (partial + chunk).split(b"\n")
        if len(partial) > _MAX_LINE_BYTES:
            lines, partial = [*lines, partial], b""
        for line in lines:
            yield line.decode(errors="replace").removesuffix("\r")
    if partial:
        yield partial.decode(errors="replace")


def source_name(pod: Obj, container: str) -> str:
    """Return `[NAMESPACE/]POD[/CONTAINER]`, without the default namespace or a pod's only container."""
    namespace = "" if namespace_of(pod) == "default" else f"{namespace_of(pod)}/"
    return namespace + name_of(pod) + (f"/{container}" if len(container_statuses(pod)) > 1 else "")


def started_containers(pod: Obj, container: str = "") -> list[Obj]:
    """Return the statuses of the containers that have a log, or only of the one that is named."""
    return [
        status
        for status in container_statuses(pod)
        if container in ("", status["name"])
        and (dig(status, "state", "waiting") is None or dig(status, "lastState", "terminated"))
    ]


async def relay_log(
    streams: PodStreams, pod: Obj, container: str, options: LogOptions, on_line: OnLine
) -> None:
    with suppress(NotFound, BadRequest):  # the pod, or that run of the container, no longer exists
        async with aclosing(await streams.logs(key_of(pod), container, options)) as chunks:
            async for line in lines_of(chunks):
                on_line(source_name(pod, container), line)


class LogFollower:
    """Follows each run of each container once, like `kubectl logs --follow` over a changing set of pods."""

    def __init__(
        self,
        streams: PodStreams,
        group: asyncio.TaskGroup,
        options: LogOptions,
        on_line: OnLine,
        container: str = "",
    ) -> None:
        self._streams = streams
        self._group = group
        self._options = replace(options, follow=True)
        self._on_line = on_line
        self._container = container
        self._seen: set[tuple[str, str, int]] = set()

    def follow_new_containers(self, pods: Iterable[Obj]) -> None:
        runs = {
            (uid_of(pod), status["name"], status["restartCount"]): pod
            for pod in pods
            for status in started_containers(pod, self._container)
        }
        for run, pod in runs.items():
            if run not in self._seen:
                self._group.create_task(relay_log(self._streams, pod, run[1], self._options, self._on_line))
        self._seen = set(runs)
        self._options = replace(self._options, tail_lines=None)  # --tail applies only to the first runs seen
