"""What NetworkPolicies cost: for each label change as they grow, and in throughput.

The pods that the policies select have an address but no process, which makes no difference to the rules. The
two sides of each check take turns, so that a drifting machine slows both alike.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from statistics import median

from bench import objects
from bench.api_steps import create_all, ready_replicas, until
from bench.clusters import Parts, RunningCluster, covey
from bench.network import SINK, SOURCE
from bench.results import Check, number, summarize
from covey.api.objects import Key, Obj
from covey.api.resources import NETWORK_POLICIES, PODS, STATEFUL_SETS
from covey.client.http import HttpClient
from covey.ops.wait import network_settled

FEW, MANY = 20, 200
PODS_A_POLICY = 5
ROUNDS = 7
_CHANGES_A_ROUND = 100
_TURNS, _STREAMS_A_TURN = 15, 4


@dataclass(frozen=True)
class _Side:
    cluster: RunningCluster
    client: HttpClient

    async def cost_of_a_label_change(self) -> float:
        before = await self.cluster.processes.cpu_seconds_when_idle()
        for change in range(_CHANGES_A_ROUND):
            labels = {"app": f"a{1 + change % 2}"}
            await self.client.patch(PODS, Key("default", "p0"), {"metadata": {"labels": labels}})
            await network_settled(self.client)
        return (await self.cluster.processes.cpu_seconds_when_idle() - before) / _CHANGES_A_ROUND * 1000

    async def stream(self, address: str) -> list[float]:
        await network_settled(self.client)
        command = ("python3", "-c", SOURCE, *[address] * _STREAMS_A_TURN)
        return list(map(float, self.cluster.kubectl("exec", "source-0", "--", *command).split()))


async def policies() -> list[Check]:
    async with _with_policies(FEW) as small, _with_policies(MANY) as large:
        costs = [await side.cost_of_a_label_change() for side in (small, large) * ROUNDS]
        throughput = await _throughput(large)
    sizes = " to ".join(f"{many * PODS_A_POLICY:,} pods and {many} policies" for many in (FEW, MANY))
    work = f"CPU for a label change to reach the kernel, from {sizes}"
    return [Check.growth(work, "ms", costs[::2], costs[1::2], 2), throughput]


async def _throughput(side: _Side) -> Check:
    client, probe = side.client, {"tcpSocket": {"port": 8080}, "periodSeconds": 1}
    sink: Obj = {"image": "host", "command": ["python3", "-c", SINK], "readinessProbe": probe}
    await client.create(STATEFUL_SETS, objects.stateful_set("sink", 1, **sink))
    await client.create(STATEFUL_SETS, objects.stateful_set("source", 1, image="host"))
    await until(client, STATEFUL_SETS, ready_replicas(2))
    address = (await client.get(PODS, Key("default", "sink-0")))["status"]["podIP"]
    every = [*_chain(MANY), _policy("source", "sink", "sink"), _policy("sink", "source", "source")]
    without: list[float] = []
    under: list[float] = []
    for _ in range(_TURNS):
        for stored in (await client.list(NETWORK_POLICIES)).items:
            await client.delete(NETWORK_POLICIES, Key("default", stored["metadata"]["name"]))
        without += await side.stream(address)
        await create_all(client, NETWORK_POLICIES, every)
        under += await side.stream(address)
    ratio = median(under) / median(without)
    found = f"{summarize(without, 'Gbit/s')}, then {summarize(under, 'Gbit/s')}: {number(ratio)} times"
    work = f"One TCP stream with no policy, then allowed at both ends among {MANY} policies"
    return Check(work, found, "at least 0.95 times", ratio >= 0.95)


@asynccontextmanager
async def _with_policies(many: int) -> AsyncIterator[_Side]:
    with covey(Parts.NODE) as cluster:
        async with cluster.client() as client:
            await create_all(client, NETWORK_POLICIES, _chain(many))
            for n in range(many * PODS_A_POLICY):
                template = objects.template(f"a{n % many}")
                pod = objects.make(PODS, f"p{n}", spec=template["spec"] | {"schedulerName": "none"})
                pod["metadata"] |= template["metadata"]
                await client.create(PODS, pod)
                status = {"podIP": f"10.244.{100 + n // 250}.{n % 250 + 2}"}
                await client.patch(PODS, Key("default", f"p{n}"), {"status": status}, subresource="status")
            await network_settled(client)
            yield _Side(cluster, client)


def _chain(many: int) -> list[Obj]:
    return [_policy(f"a{n}", f"a{(n - 1) % many}", f"a{(n + 1) % many}") for n in range(many)]


def _policy(app: str, client: str, server: str) -> Obj:
    own, clients, servers = (
        {"podSelector": {"matchLabels": {"app": name}}} for name in (app, client, server)
    )
    ports = [{"port": 8080}]
    rules = {"ingress": [{"from": [clients], "ports": ports}], "egress": [{"to": [servers], "ports": ports}]}
    return objects.make(NETWORK_POLICIES, app, spec=own | rules)
