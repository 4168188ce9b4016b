"""How promptly a bystander is answered while others keep the cluster as busy as they can."""

import asyncio
import time
from statistics import quantiles

from bench import objects
from bench.api_steps import ready_replicas, until
from bench.clusters import Parts, RunningCluster, covey
from bench.results import Check, number
from covey.api.objects import Key, Obj
from covey.api.resources import CONFIG_MAPS, SERVICES, STATEFUL_SETS
from covey.api.well_known import DNS_IP

KEYS, MOUNTING_PODS = 3000, 30
SECONDS = 15
MOST_TIMES_SLOWER = 5
_PAUSE_SECONDS = 0.005

_DNS = f"""
import socket, sys, time
name = b"".join(bytes([len(part)]) + part for part in b"kubernetes.default.svc.cluster.local.".split(b"."))
query = bytes([0, 1, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0]) + name + bytes([0, 1, 0, 1])
server = socket.socket(type=socket.SOCK_DGRAM)
server.connect(("{DNS_IP}", 53))
"""
_FLOOD = f"""{_DNS}
while True:
    server.send(query)
"""
#: A query that gets no answer counts as its timeout.
_ASK = f"""{_DNS}
server.settimeout(1)
end = time.monotonic() + {SECONDS}
while (began := time.monotonic()) < end:
    server.send(query)
    try:
        assert server.recv(512)[7] == 1
    except TimeoutError:
        pass
    print((time.monotonic() - began) * 1000)
    time.sleep({_PAUSE_SECONDS})
"""


async def bystander() -> list[Check]:
    with covey(Parts.NODE) as cluster:
        async with cluster.client() as client:
            data = {f"key-{n}": "value" for n in range(KEYS)}
            await client.create(CONFIG_MAPS, objects.make(CONFIG_MAPS, "large", data=data))
            await client.create(STATEFUL_SETS, _mounting_set())
            await client.create(STATEFUL_SETS, objects.stateful_set("asker", 1, image="host"))
            await until(client, STATEFUL_SETS, ready_replicas(MOUNTING_PODS + 1))
            await cluster.processes.cpu_seconds_when_idle()
            idle = await _sample(cluster)

            for name, replicas, command in (
                ("logger", 2, ["yes"]),
                ("flooder", 1, ["python3", "-c", _FLOOD]),
            ):
                await client.create(
                    STATEFUL_SETS, objects.stateful_set(name, replicas, image="host", command=command)
                )
            await until(client, STATEFUL_SETS, ready_replicas(MOUNTING_PODS + 4))
            sampling, changes = asyncio.create_task(_sample(cluster)), 0
            while not sampling.done():
                changes += 1
                await asyncio.to_thread(_change_one_key, cluster, str(changes))
            busy = sampling.result()
    during = (
        f"idle, then while a {KEYS:,}-key ConfigMap changes under {MOUNTING_PODS} pods ({changes} times), "
        "two pods log flat out and one floods DNS"
    )
    works = f"99th percentile of an API read: {during}", "99th percentile of a DNS query, likewise"
    return list(map(_check, works, idle, busy))


def _mounting_set() -> Obj:
    made = objects.stateful_set("mounter", MOUNTING_PODS, volumeMounts=[{"name": "v", "mountPath": "/v"}])
    made["spec"]["template"]["spec"]["volumes"] = [{"name": "v", "configMap": {"name": "large"}}]
    return made


def _change_one_key(cluster: RunningCluster, value: str) -> None:
    """Returns once a pod sees the change. kubectl does it, so that this process is free to measure."""
    cluster.kubectl("patch", "configmap/large", "--type=merge", f'--patch={{"data":{{"key-0":"{value}"}}}}')
    wait = f'until read -r seen </v/key-0; [ "$seen" = {value} ]; do sleep 0.1; done'
    cluster.kubectl("exec", f"mounter-{MOUNTING_PODS - 1}", "--", "sh", "-c", wait)


async def _sample(cluster: RunningCluster) -> tuple[list[float], list[float]]:
    """The milliseconds of each API read and of each DNS query. Both are made one at a time."""
    asking = asyncio.create_task(
        asyncio.to_thread(cluster.kubectl, "exec", "asker-0", "--", "python3", "-c", _ASK)
    )
    reads = []
    async with cluster.client() as client:
        while not asking.done():
            began = time.monotonic()
            await client.get(SERVICES, Key("default", "kubernetes"))
            reads.append((time.monotonic() - began) * 1000)
            await asyncio.sleep(_PAUSE_SECONDS)
    return reads[1:], [float(line) for line in asking.result().split()]  # the first read connects


def _check(work: str, idle: list[float], busy: list[float]) -> Check:
    before, after = (quantiles(samples, n=100)[-1] for samples in (idle, busy))
    found = (
        f"{number(before)} ms, then {number(after)} ms: {number(after / before)} times; "
        f"the slowest took {number(max(busy))} ms"
    )
    return Check(work, found, f"at most {MOST_TIMES_SLOWER} times", after <= MOST_TIMES_SLOWER * before)
