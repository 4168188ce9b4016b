"""Opens connections from a pod's or a node's network namespace, and counts what becomes of them."""

import asyncio
import time
from collections import Counter
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass, field

from covey.api.resources import SERVICES
from tests.upstream.node.pod_namespace import eventually_equals, template
from tests.upstream.nodes.machines import HOSTNAME, socket_in

HTTP, ECHO = 8000, 8001
PORTS = [{"name": "http", "port": HTTP}, {"name": "echo", "port": ECHO}]
REFUSED, RESET, TIMED_OUT, OUTSIDE_TIER = FAILURES = ("refused", "reset", "timed out", "outside tier")
_APART = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": "web"}}}
ONE_TO_A_NODE = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [_APART]}}
_TIMEOUT_SECONDS = 10
_PERIOD_SECONDS = 0.1


def server(labels, **spec):
    """A pod template that answers HTTP with its name. On `ECHO` it sends its name, and then echoes."""
    made = template(labels)
    command = made["spec"]["containers"][0]["command"]
    command[-1] = f"nc -ll -p {ECHO} -e sh -c 'hostname; exec cat' &{command[-1]}"
    made["spec"].update(spec)
    return made


def pod_on(node, name, labels, **spec):
    made = server(labels, nodeName=node, **spec)
    return {"apiVersion": "v1", "kind": "Pod", **made, "metadata": {"name": name, "labels": labels}}


async def cluster_ip(site, name):
    return (await site.client.get(SERVICES, site.key(name)))["spec"]["clusterIP"]


async def get(network, address, path="/", patience=_TIMEOUT_SECONDS):
    """The answer on a new connection, or which of `FAILURES` befell it."""
    try:
        async with asyncio.timeout(patience), _connection(network, address, HTTP) as (reader, writer):
            writer.write(f"GET {path} HTTP/1.0\r\n\r\n".encode())
            return ((await reader.read()).decode().split() or [RESET])[-1]
    except OSError as error:
        return _failure(error)


async def responders(network, address, count=6):
    """Who answered each of `count` connections. The first failure ends it."""
    answers = Counter()
    while answers.total() < count and answers.keys().isdisjoint(FAILURES):
        answers[await get(network, address, patience=2)] += 1
    return answers


async def wait_for_tier(network, address, *tier):
    """Until six connections in a row are shared evenly among these pods."""
    await eventually_equals(lambda: responders(network, address), dict.fromkeys(tier, 6 // len(tier)))


@dataclass
class Counts:
    new: Counter = field(default_factory=Counter)  # by outcome
    long_lived: Counter = field(default_factory=Counter)
    longest_wait: float = 0

    def failures(self):
        return {outcome: n for outcome, n in (self.new + self.long_lived).items() if outcome != "served"}

    def __str__(self):
        return f"new {dict(self.new)}, long-lived {dict(self.long_lived)}, slowest {self.longest_wait:.1f} s"


@asynccontextmanager
async def flowing(address, tiers):
    """For the length of the block, each network in `tiers` opens ten connections a second, and uses two
    long-lived ones as often. The counts are complete after it."""
    counts, stop = Counts(), asyncio.Event()

    async def call(network, tier):
        began = time.monotonic()
        answer = await get(network, address)
        counts.new[_outcome(answer, tier)] += 1
        counts.longest_wait = max(counts.longest_wait, time.monotonic() - began)

    async def keep_calling(network, tier):
        while not stop.is_set():
            group.create_task(call(network, tier))
            await asyncio.sleep(_PERIOD_SECONDS)

    async def hold(network, tier, opened):
        counts.long_lived[_outcome(await _echo_until(stop, network, address, opened), tier)] += 1

    async with asyncio.TaskGroup() as group:
        for network, tier in tiers.items():
            for _ in range(2):
                group.create_task(hold(network, tier, opened := asyncio.Event()))
                await opened.wait()
            group.create_task(keep_calling(network, tier))
        yield counts
        stop.set()


async def _echo_until(stop, network, address, opened):
    """The server's name, if the connection still echoes after `stop` is set. Otherwise its failure."""
    try:
        async with _connection(network, address, ECHO) as (reader, writer):
            name = (await asyncio.wait_for(reader.readline(), _TIMEOUT_SECONDS)).decode().strip()
            opened.set()
            while True:
                last = stop.is_set()
                writer.write(b"ping\n")
                if await asyncio.wait_for(reader.readline(), _TIMEOUT_SECONDS) != b"ping\n":
                    return RESET
                if last:
                    return name
                await asyncio.sleep(_PERIOD_SECONDS)
    except OSError as error:
        return _failure(error)
    finally:
        opened.set()


@asynccontextmanager
async def _connection(network, address, port):
    with socket_in(network) as sock:
        sock.setblocking(False)
        await asyncio.get_running_loop().sock_connect(sock, (address, port))
        reader, writer = await asyncio.open_connection(sock=sock.dup())
        with closing(writer):
            yield reader, writer


def _failure(error):
    if isinstance(error, TimeoutError):
        return TIMED_OUT
    return RESET if isinstance(error, ConnectionResetError | BrokenPipeError) else REFUSED


def _outcome(answer, tier):
    return "served" if answer in tier else answer if answer in FAILURES else OUTSIDE_TIER
