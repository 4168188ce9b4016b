"""Measures the memory of `covey proxy` and `covey operator` in a cluster of 7,000 nodes and 30,000 pods.

The objects are put straight into the store of covey's API server, which runs with no controller. All of it
happens in a network namespace of its own, where the proxy writes real rules. For a smaller cluster, run
`unshare -rn python -m bench.large_cluster NODES PODS`.
"""

import asyncio
import gc
import re
import signal
import socket
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager, suppress
from dataclasses import astuple, dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp
import orjson
import uvloop

from bench import large_cluster_objects as objects
from bench.clusters import COVEY, run
from bench.objects import make, service
from bench.processes import Processes
from bench.results import Check, number
from covey.api.objects import dig, with_metadata
from covey.api.resources import LEADER_WORKER_SETS, NAMESPACES, NODES, PODS, SERVICES, Resource
from covey.api.well_known import PROXY_NAME
from covey.apiserver.http.server import serve
from covey.apiserver.local_client import LocalClient, open_local_client
from covey.linux.net.netlink import LOOPBACK, Netlink

NODE_COUNT, POD_COUNT = 7000, 30000
#: More than the server's watch history holds, so that a watcher that misses them must list again.
_CHANGES = 3000
_HEADLESS_SERVICES = 1000
_TIMEOUT_SECONDS = 600


@dataclass(frozen=True)
class _Daemon:
    process: subprocess.Popen[bytes]
    port: int

    def mib(self, field: str) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition(f"{field}:")[2].split()[0]) / 1024

    async def metrics(self) -> str:
        with suppress(aiohttp.ClientConnectionError):  # it is not listening yet
            async with aiohttp.request("GET", f"http://127.0.0.1:{self.port}/metrics") as response:
                return await response.text()
        return ""

    async def holds(self, nodes: int, pods: int) -> None:
        """Waits until it is ready with these in its caches, and has fallen quiet."""
        lines = ["covey_ready 1.0", f'{{resource="nodes"}} {nodes}.0', f'{{resource="pods"}} {pods}.0']
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            while not all(map((await self.metrics()).__contains__, lines)):
                if self.process.poll() is not None:
                    raise RuntimeError(f"{self.process.args!r} has exited")
                await asyncio.sleep(0.5)
        await self.cpu_seconds()

    async def cpu_seconds(self) -> float:
        return await Processes((self.process.pid,)).cpu_seconds_when_idle()


@contextmanager
def _daemon(kubeconfig: Path, port: int, *command: str) -> Iterator[_Daemon]:
    flags = (f"--kubeconfig={kubeconfig}", f"--listen=127.0.0.1:{port}")
    with subprocess.Popen((COVEY, *command, *flags), stdout=sys.stderr) as process:
        try:
            yield _Daemon(process, port)
        finally:
            process.kill()


@asynccontextmanager
async def _api_server(directory: Path) -> AsyncIterator[LocalClient]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        async with open_local_client(directory) as client, serve(client, [listener], None):
            (directory / "ca.crt").write_text(client.credentials.ca_pem)
            url = f"https://127.0.0.1:{listener.getsockname()[1]}"
            config = {
                "clusters": [{"name": "b", "cluster": {"server": url, "certificate-authority": "ca.crt"}}],
                "users": [{"name": "b", "user": {"token": client.credentials.admin_token}}],
                "contexts": [{"name": "b", "context": {"cluster": "b", "user": "b"}}],
                "current-context": "b",
            }
            (directory / "kubeconfig").write_bytes(orjson.dumps(config))
            yield client


async def _put(client: LocalClient, stored: Iterable[objects.Stored]) -> None:
    remaining = iter(stored)
    while batch := list(islice(remaining, 50)):
        for resource, obj in batch:
            client.store.put(resource.id, obj)
        await client.store.committed()


async def _populate(client: LocalClient, nodes: int, pods: int) -> None:
    """Half of the pods are LeaderWorkerSets', and half are StatefulSets'."""
    for n in range(objects.NAMESPACES):
        await client.create(NAMESPACES, make(NAMESPACES, f"team-{n}"))
    await _put(client, ((NODES, objects.node(n)) for n in range(nodes)))
    applications = objects.Applications(nodes)
    for n in range(pods // objects.APPLICATION_SIZE):
        if n % 2:
            await _put(client, applications.of_stateful_set(n))
        else:
            lws = await client.create(LEADER_WORKER_SETS, objects.leader_worker_set(n))
            await _put(client, applications.of_leader_worker_set(n, lws))


async def _change(client: LocalClient, resource: Resource, label: str) -> None:
    """Relabels some objects, and then adds one, by which a daemon shows that it has caught up."""
    some = (await client.list(resource)).items[-_CHANGES:]
    changed = [with_metadata(obj, labels={**obj["metadata"]["labels"], "step": label}) for obj in some]
    last = with_metadata(changed[-1], name=label, uid=label, ownerReferences=[])
    await _put(client, ((resource, obj) for obj in (*changed, {**last, "status": {}})))


async def _groups_are_ready(client: LocalClient) -> None:
    async with asyncio.timeout(_TIMEOUT_SECONDS):
        while any(
            dig(lws, "status", "readyReplicas") != lws["spec"]["replicas"]
            for lws in (await client.list(LEADER_WORKER_SETS)).items
        ):
            await asyncio.sleep(0.5)


async def _headless_cost(client: LocalClient, proxy: _Daemon) -> Check:
    before, began = await proxy.cpu_seconds(), time.monotonic()
    for n in range(_HEADLESS_SERVICES):
        headless = service(f"headless-{n}", headless=True)
        await client.create(SERVICES, with_metadata(headless, labels={PROXY_NAME: "covey"}))
    busy = await proxy.cpu_seconds() - before
    seconds = time.monotonic() - began
    cached = re.findall(r'resource="services"} (\d+)', await proxy.metrics())
    ours = [
        s
        for s in (await client.list(SERVICES)).items
        if PROXY_NAME in dig(s, "metadata", "labels", default=())
    ]
    extra = int(cached[0]) - (len(ours) - _HEADLESS_SERVICES)
    found = f"{extra} cached; {number(busy * 1000)} ms of CPU in {number(seconds)} s"
    work = f"That proxy, while {_HEADLESS_SERVICES:,} headless Services with its label are created"
    return Check(work, found, "none cached", extra == 0)


async def _measure(directory: Path, nodes: int, pods: int) -> list[Check]:
    async with _api_server(directory) as client:
        await _populate(client, nodes, pods)
        sizes = [len(orjson.dumps((await client.list(kind)).items[-1])) / 1024 for kind in (NODES, PODS)]
        print(f"a node is {sizes[0]:.1f} KiB of JSON, and a pod {sizes[1]:.1f}", file=sys.stderr)
        with ExitStack() as stack:
            kubeconfig = directory / "kubeconfig"
            proxy = stack.enter_context(_daemon(kubeconfig, 8001, "proxy", f"--node={objects.node_name(0)}"))
            operator = stack.enter_context(_daemon(kubeconfig, 8002, "operator"))
            held: dict[_Daemon, list[float]] = {proxy: [], operator: []}

            async def sample(added: int) -> None:
                for daemon, samples in held.items():
                    await daemon.holds(nodes + added, pods + added)
                    samples.append(daemon.mib("VmRSS"))

            await _groups_are_ready(client)
            await sample(0)
            if "10.96.16.0" not in run("nft", "list", "set", "ip", "covey", "affinity_ips"):
                raise RuntimeError("the proxy has written no rules")
            for resource in (NODES, PODS):
                await _change(client, resource, "watched")
            await sample(1)
            for resource in (NODES, PODS):  # one at a time, or the operator would lose its Lease
                for daemon in held:
                    daemon.process.send_signal(signal.SIGSTOP)
                client.store.caches[resource.id].end_watches()
                await _change(client, resource, "missed")
                for daemon in held:
                    daemon.process.send_signal(signal.SIGCONT)
                await asyncio.sleep(1)
            await sample(2)
            checks, size = [], f"{nodes:,} nodes and {pods:,} pods"
            for name, daemon, most in (("A proxy's", proxy, 150), ("The operator's", operator, 500)):
                work = f"{name} memory (RSS) at {size}: synced, after changes, and after a relist"
                peak = daemon.mib("VmHWM")
                found = f"{', '.join(map(number, held[daemon]))} MiB; {number(peak)} MiB at the peak"
                checks.append(Check(work, found, f"under {most} MiB", peak < most))
            return [*checks, await _headless_cost(client, proxy)]


async def memory() -> list[Check]:
    command = ("unshare", "-rn", sys.executable, "-m", __name__, str(NODE_COUNT), str(POD_COUNT))
    return [Check(*row) for row in orjson.loads(run(*command))]


def main(nodes: int, pods: int) -> None:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("the proxy writes firewall rules, so run this under `unshare -rn`")
    with closing(Netlink()) as netlink:
        netlink.set_up(LOOPBACK)
    gc.disable()  # the server holds millions of objects, and a collection would stall it
    with TemporaryDirectory(prefix="bench-") as scratch:
        checks = uvloop.run(_measure(Path(scratch), nodes, pods))
    print(orjson.dumps(list(map(astuple, checks))).decode())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
