"""What a ClusterIP costs: in throughput, and for each change as the number of Services grows.

The two sides of each check take turns, so that a drifting machine slows both alike.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from statistics import median

from bench import objects
from bench.api_steps import create_all, ready_replicas, until
from bench.clusters import Parts, covey
from bench.processes import Processes
from bench.results import Check, number, summarize
from covey.api.objects import Key, Obj
from covey.api.resources import ENDPOINT_SLICES, PODS, SERVICES, STATEFUL_SETS
from covey.api.well_known import SERVICE_NAME
from covey.client.http import HttpClient
from covey.ops.wait import network_settled

FEW, MANY = 10, 10_000
ROUNDS = 7
_CHANGES_A_ROUND = 100
_STREAMS_A_SIDE = 60  # one stream's rate varies by a fifth, which is more than the cost to be found

SINK = """
import socket
server, buffer = socket.create_server(("", 8080)), bytearray(1 << 20)
while True:
    with server.accept()[0] as connection:
        while connection.recv_into(buffer):
            pass
"""
SOURCE = """
import socket, sys, time
chunk = bytes(1 << 20)
for address in sys.argv[1:]:
    with socket.create_connection((address, 8080)) as connection:
        sent, start = 0, time.monotonic()
        while (elapsed := time.monotonic() - start) < 0.25:
            sent += connection.send(chunk)
    print(sent * 8 / elapsed / 1e9)
"""


async def throughput() -> list[Check]:
    probe = {"tcpSocket": {"port": 8080}, "periodSeconds": 1}
    sink: Obj = {"image": "host", "command": ["python3", "-c", SINK], "readinessProbe": probe}
    with covey(Parts.NODE) as cluster:
        async with cluster.client() as client:
            service = await client.create(SERVICES, objects.service("sink", headless=False))
            await client.create(STATEFUL_SETS, objects.stateful_set("sink", 1, **sink))
            await client.create(STATEFUL_SETS, objects.stateful_set("source", 1, image="host"))
            await until(client, STATEFUL_SETS, ready_replicas(2))
            await network_settled(client)
            pod = await client.get(PODS, Key("default", "sink-0"))
        addresses = (pod["status"]["podIP"], service["spec"]["clusterIP"]) * _STREAMS_A_SIDE
        printed = cluster.kubectl("exec", "source-0", "--", "python3", "-c", SOURCE, *addresses)
    rates = [float(rate) for rate in printed.split()]
    direct, proxied = rates[::2], rates[1::2]
    ratio = median(proxied) / median(direct)
    work = "One TCP stream to a pod's IP, then through a ClusterIP"
    found = f"{summarize(direct, 'Gbit/s')}, then {summarize(proxied, 'Gbit/s')}: {number(ratio)} times"
    return [Check(work, found, "at least 0.9 times", ratio >= 0.9)]


async def grow_services() -> list[Check]:
    async with _with_services(FEW) as small, _with_services(MANY) as large:
        costs = [await side.cost_of_a_change() for side in (small, large) * ROUNDS]
    work = f"CPU for one endpoint change to reach the kernel, from {FEW} to {MANY:,} Services"
    return [Check.growth(work, "ms", costs[::2], costs[1::2], 2)]


class _EndpointToggler:
    def __init__(self, client: HttpClient, processes: Processes) -> None:
        self._client = client
        self._processes = processes

    async def cost_of_a_change(self) -> float:
        before = await self._processes.cpu_seconds_when_idle()
        for change in range(_CHANGES_A_ROUND):
            await self._client.update(ENDPOINT_SLICES, _endpoints(0, last_is_ready=bool(change % 2)))
            await network_settled(self._client)
        return (await self._processes.cpu_seconds_when_idle() - before) / _CHANGES_A_ROUND * 1000


@asynccontextmanager
async def _with_services(many: int) -> AsyncIterator[_EndpointToggler]:
    with covey(Parts.NODE) as cluster:
        async with cluster.client() as client:
            services = (objects.make(SERVICES, f"s{n}", spec={"ports": [{"port": 80}]}) for n in range(many))
            await create_all(client, SERVICES, services)
            await create_all(client, ENDPOINT_SLICES, map(_endpoints, range(many)))
            await network_settled(client)
            yield _EndpointToggler(client, cluster.processes)


def _endpoints(service: int, *, last_is_ready: bool = True) -> Obj:
    endpoints = [
        {
            "addresses": [f"10.{n}.{service // 250}.{service % 250 + 1}"],
            "conditions": {"ready": last_is_ready or n < 3},
        }
        for n in (1, 2, 3)
    ]
    name = f"s{service}"
    made = objects.make(ENDPOINT_SLICES, name, addressType="IPv4", ports=[{"port": 80}], endpoints=endpoints)
    made["metadata"]["labels"] = {SERVICE_NAME: name}
    return made
