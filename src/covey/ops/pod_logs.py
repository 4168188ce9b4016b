"""The logs of many containers as one stream of lines."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import aclosing, suppress
from dataclasses import replace

from covey.api.errors import BadRequest, NotFound
from covey.api.objects import Obj, dig, key_of, name_of, namespace_of, uid_of
from covey.api.pods import container_statuses
from covey.client.pod_streams import LogOptions, PodStreams

_LONGEST_LINE = 64 * 1024

#: (source, line without its end)
OnLine = Callable[[str, str], None]


async def read_log(streams: PodStreams, pod: Obj, container: str, options: LogOptions) -> str:
    async with aclosing(await streams.logs(key_of(pod), container, options)) as chunks:
        return b"".join([chunk async for chunk in chunks]).decode(errors="replace")


async def lines_of(chunks: AsyncIterator[bytes]) -> AsyncIterator[str]:
    partial = b""
    async for chunk in chunks:
        *lines, partial = (partial + chunk).split(b"\n")
        if len(partial) > _LONGEST_LINE:
            lines, partial = [*lines, partial], b""
        for line in lines:
            yield line.decode(errors="replace").removesuffix("\r")
    if partial:
        yield partial.decode(errors="replace")


def source_name(pod: Obj, container: str) -> str:
    """As short as is unambiguous."""
    namespace = "" if namespace_of(pod) == "default" else f"{namespace_of(pod)}/"
    return namespace + name_of(pod) + (f"/{container}" if len(container_statuses(pod)) > 1 else "")


def started_containers(pod: Obj, only: str = "") -> list[Obj]:
    """The statuses of containers that have a log."""
    return [
        status
        for status in container_statuses(pod)
        if only in ("", status["name"])
        and (dig(status, "state", "waiting") is None or dig(status, "lastState", "terminated"))
    ]


async def relay_log(
    streams: PodStreams, pod: Obj, container: str, options: LogOptions, on_line: OnLine
) -> None:
    with suppress(NotFound, BadRequest):  # the pod or that run has gone meanwhile
        async with aclosing(await streams.logs(key_of(pod), container, options)) as chunks:
            async for line in lines_of(chunks):
                on_line(source_name(pod, container), line)


class LogFollower:
    """Follows each run of each container once, as pods come, restart and go."""

    def __init__(
        self,
        streams: PodStreams,
        group: asyncio.TaskGroup,
        options: LogOptions,
        on_line: OnLine,
        only: str = "",
    ) -> None:
        self._streams = streams
        self._group = group
        self._options = replace(options, follow=True)
        self._on_line = on_line
        self._only = only
        self._seen: set[tuple[str, str, int]] = set()

    def notice(self, pods: Iterable[Obj]) -> None:
        runs = {
            (uid_of(pod), status["name"], status["restartCount"]): pod
            for pod in pods
            for status in started_containers(pod, self._only)
        }
        for run, pod in runs.items():
            if run not in self._seen:
                self._group.create_task(relay_log(self._streams, pod, run[1], self._options, self._on_line))
        self._seen = set(runs)
        self._options = replace(self._options, tail_lines=None)  # only what was there before is cut short
