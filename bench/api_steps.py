"""API calls that several benchmarks share: bulk creates, waits and watches."""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Iterator
from contextlib import asynccontextmanager, closing
from itertools import count

from bench import objects
from bench.processes import Processes
from covey.api.objects import Key, Obj, dig, key_of
from covey.api.resources import SERVICES, Resource
from covey.api.selectors import EVERYTHING
from covey.api.verbs import EventType
from covey.client.http import HttpClient
from covey.client.transport import Query, Transport

#: Requests in flight.
WRITERS = 4
_TIMEOUT_SECONDS = 600
_HANDSHAKES_AT_ONCE = 50


async def create_all(
    client: HttpClient, resource: Resource, bodies: Iterable[Obj], writers: int = WRITERS
) -> None:
    async def write(queue: Iterator[Obj]) -> None:
        for body in queue:
            await client.create(resource, body)

    await asyncio.gather(*map(write, [iter(bodies)] * writers))


class ServiceCreator:
    def __init__(self, client: HttpClient, processes: Processes) -> None:
        self._client = client
        self._processes = processes
        self._names = (f"s{number}" for number in count())

    async def add(self, many: int, *, headless: bool = True, writers: int = WRITERS) -> None:
        bodies = (objects.service(next(self._names), headless=headless) for _ in range(many))
        await create_all(self._client, SERVICES, bodies, writers)

    async def cost(self, many: int, *, headless: bool = True, writers: int = WRITERS) -> float:
        """Create Services, and return the cluster's CPU milliseconds for each."""
        before = await self._processes.cpu_seconds_when_idle()
        await self.add(many, headless=headless, writers=writers)
        return (await self._processes.cpu_seconds_when_idle() - before) / many * 1000


async def until(client: HttpClient, resource: Resource, holds: Callable[[Collection[Obj]], bool]) -> None:
    """Watch a resource until `holds` of all its objects."""
    listing, reached = await client.list(resource), asyncio.Event()
    known: dict[Key, Obj] = {key_of(obj): obj for obj in listing.items}

    def on_event(kind: EventType, obj: Obj) -> None:
        if kind is EventType.DELETED:
            del known[key_of(obj)]
        elif kind is not EventType.BOOKMARK:
            known[key_of(obj)] = obj
        if holds(known.values()):
            reached.set()

    if not holds(known.values()):
        async with asyncio.timeout(_TIMEOUT_SECONDS), asyncio.TaskGroup() as group:
            watching = group.create_task(client.watch(resource, EVERYTHING, listing.revision, on_event))
            await reached.wait()
            watching.cancel()


def ready_replicas(wanted: int) -> Callable[[Collection[Obj]], bool]:
    return lambda sets: sum(dig(each, "status", "readyReplicas", default=0) for each in sets) == wanted


class Watchers:
    """Watchers of Services, each on a connection of its own."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.events = 0
        self._arrived = asyncio.Event()

    async def received(self, each: int) -> None:
        """Wait until the watchers have `each` events apiece, and fail if they have more."""
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            while self.events < each * self.size:
                self._arrived.clear()
                await self._arrived.wait()
        if self.events != each * self.size:
            raise RuntimeError(f"{self.size} watchers got {self.events} events, not {each} each")

    async def watch(self, transport: Transport, query: Query, opened: asyncio.Future[None]) -> None:
        with closing(await transport.stream(SERVICES.path(""), query)) as response:
            opened.set_result(None)
            async for chunk in response.content.iter_any():
                self.events += chunk.count(b"\n")
                self._arrived.set()
        raise RuntimeError("the server ended a watch")


async def watch_from_now(transport: Transport, selector: str = "") -> Query:
    page = await transport.json("GET", SERVICES.path(""), [("limit", "1")])
    since = page["metadata"]["resourceVersion"]
    return [("watch", "true"), ("resourceVersion", since), ("fieldSelector", selector)]


@asynccontextmanager
async def open_watchers(transport: Transport, size: int, selector: str = "") -> AsyncIterator[Watchers]:
    watcher_set, query = Watchers(size), await watch_from_now(transport, selector)
    tasks: list[asyncio.Task[None]] = []
    async with asyncio.TaskGroup() as group:
        while wave := min(_HANDSHAKES_AT_ONCE, size - len(tasks)):
            opened = [asyncio.Future[None]() for _ in range(wave)]
            tasks += [group.create_task(watcher_set.watch(transport, query, each)) for each in opened]
            await asyncio.wait(opened)
        yield watcher_set
        for task in tasks:
            task.cancel()
