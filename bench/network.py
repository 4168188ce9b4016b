"""What a ClusterIP costs: in throughput, and for each change as the number of Services grows.

    python -m bench.network [--services 10000] [--rounds 7]

The two sides of each comparison take turns within one run, so that a busy machine slows both alike.
"""

import argparse
import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from pathlib import Path
from statistics import median

from covey import Cluster
from covey.api.names import SERVICE_NAME
from covey.api.objects import Obj
from covey.api.resources import ENDPOINT_SLICES, SERVICES
from covey.client.http import HttpClient
from covey.client.kubeconfig import load_kubeconfig
from covey.ops.wait import network_settled

FEW = 10
CHANGES_PER_ROUND = 100
ADDITIONS_PER_ROUND = 3

SINK = """
import socket
server, buffer = socket.create_server(("", 8000)), bytearray(1 << 20)
while True:
    with server.accept()[0] as connection:
        while connection.recv_into(buffer):
            pass
"""
SOURCE = """
import socket, sys, time
connection, chunk = socket.create_connection((sys.argv[1], 8000)), bytes(1 << 20)
sent, start = 0, time.monotonic()
while (elapsed := time.monotonic() - start) < 1:
    sent += connection.send(chunk)
print(sent * 8 / elapsed / 1e9)
"""


def thing(kind: str, name: str, **fields: object) -> Obj:
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": "default"}, **fields}


def pod(name: str) -> Obj:
    container = {"name": "main", "image": "host", "command": ["python3", "-c", SINK]}
    probe = {"readinessProbe": {"tcpSocket": {"port": 8000}, "periodSeconds": 60}}
    made = thing("Pod", name, spec={"containers": [container | probe]})
    made["metadata"]["labels"] = {"app": name}
    return made


def endpoint_slice(number: int, *, last_is_ready: bool = True) -> Obj:
    endpoints = [
        {
            "addresses": [f"10.{n}.{number // 250}.{number % 250 + 1}"],
            "conditions": {"ready": last_is_ready or n < 3},
        }
        for n in (1, 2, 3)
    ]
    made = thing("EndpointSlice", f"s{number}", addressType="IPv4", ports=[{"port": 80}], endpoints=endpoints)
    made["metadata"]["labels"] = {SERVICE_NAME: f"s{number}"}
    return made | {"apiVersion": ENDPOINT_SLICES.api_version}


def throughput(rounds: int) -> tuple[list[float], list[float]]:
    """Gbit/s of one TCP stream between two pods: to the pod's address, and through a Service."""
    with Cluster(offline=True, fast_probes=True) as cluster:
        service = thing("Service", "sink", spec={"selector": {"app": "sink"}, "ports": [{"port": 8000}]})
        cluster.apply(pod("source"), pod("sink"), service)
        cluster.wait()
        addresses = (cluster.get("sink")["status"]["podIP"], cluster.get("service/sink")["spec"]["clusterIP"])
        rates = [
            float(cluster.exec("source", "python3", "-c", SOURCE, ip).stdout) for ip in addresses * rounds
        ]
    return rates[::2], rates[1::2]


def cpu_seconds(pid: int) -> float:
    """Of a process and all below it, those that have ended included."""
    tasks = list(Path(f"/proc/{pid}/task").iterdir())
    own = sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9
    ended = sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[13:15]))
    return own + ended / os.sysconf("SC_CLK_TCK") + sum(map(cpu_seconds, _children(pid)))


def _children(pid: int) -> Iterator[int]:
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            if int(stat.read_text().rpartition(")")[2].split()[1]) == pid:
                yield int(stat.parent.name)
        except OSError:
            continue


class Subject:
    """A cluster of Services with three endpoints each."""

    def __init__(self, cluster: Cluster, client: HttpClient) -> None:
        self._client = client
        self._pid = int((cluster.dir / "covey.pid").read_text())
        self._services = 0
        self._ready = True

    async def add_services(self, count: int = 1) -> None:
        async def add(number: int) -> None:
            await self._client.create(
                SERVICES, thing("Service", f"s{number}", spec={"ports": [{"port": 80}]})
            )
            await self._client.create(ENDPOINT_SLICES, endpoint_slice(number))

        numbers = range(self._services, self._services + count)
        self._services += count
        for start in range(0, count, 64):
            await asyncio.gather(*map(add, numbers[start : start + 64]))
        await network_settled(self._client)

    async def change_an_endpoint(self) -> None:
        self._ready = not self._ready
        await self._client.update(ENDPOINT_SLICES, endpoint_slice(0, last_is_ready=self._ready))
        await network_settled(self._client)

    async def cost(self, work: Callable[["Subject"], Awaitable[None]], times: int) -> tuple[float, float]:
        """The cluster's CPU time, and elapsed time, in milliseconds until the kernel has each result."""
        cpu, start = cpu_seconds(self._pid), time.monotonic()
        for _ in range(times):
            await work(self)
        elapsed = time.monotonic() - start
        return (cpu_seconds(self._pid) - cpu) / times * 1000, elapsed / times * 1000


async def report_changes(small: Cluster, large: Cluster, many: int, rounds: int) -> None:
    async with (
        HttpClient(load_kubeconfig(small.kubeconfig)) as one,
        HttpClient(load_kubeconfig(large.kubeconfig)) as other,
    ):
        subjects = Subject(small, one), Subject(large, other)
        await subjects[0].add_services(FEW)
        await subjects[1].add_services(many)
        for title, work, times, goal in (
            ("One endpoint change", Subject.change_an_endpoint, CHANGES_PER_ROUND, "at most 2"),
            ("One more Service", Subject.add_services, ADDITIONS_PER_ROUND, ""),
        ):
            costs = [await subject.cost(work, times) for subject in subjects * rounds]
            for measure, samples in zip(("CPU", "elapsed"), zip(*costs, strict=True), strict=True):
                sides = {f"{FEW} Services": samples[::2], f"{many:,} Services": samples[1::2]}
                report(f"{title}, {measure} ms", sides, goal)


def report(title: str, sides: dict[str, Sequence[float]], goal: str) -> None:
    print(title)
    for name, samples in sides.items():
        print(f"  {name:<18}{median(samples):8.2f}  ({min(samples):.2f} to {max(samples):.2f})")
    base, other = map(median, sides.values())
    print(f"  {'ratio':<18}{other / base:8.2f}  {goal and f'(goal: {goal})'}".rstrip(), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--services", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    direct, proxied = throughput(arguments.rounds)
    report("Throughput, Gbit/s", {"pod IP": direct, "cluster IP": proxied}, "0.9 or more")
    with Cluster(offline=True) as small, Cluster(offline=True) as large:
        asyncio.run(report_changes(small, large, arguments.services, arguments.rounds))


if __name__ == "__main__":
    main()
