"""What --disk-faults costs etcd. The two clusters take turns, so that a drifting machine slows both alike."""

import asyncio
import sys
from pathlib import Path
from statistics import median

import yaml

from bench.results import Check, number, summarize
from covey import Cluster

ROUNDS = 7
_GOAL = 0.5
_PUTS = """
import http.client, time
connection, puts, start = http.client.HTTPConnection("127.0.0.1", 2379), 0, time.monotonic()
while (elapsed := time.monotonic() - start) < 1:
    connection.request("POST", "/v3/kv/put", b'{"key": "a2V5", "value": "dmFsdWU="}')
    response = connection.getresponse()
    assert response.read() and response.status == 200
    puts += 1
print(puts / elapsed)
"""


async def serial_puts() -> list[Check]:
    plain, faulty = await asyncio.to_thread(_measure)
    ratio = median(faulty) / median(plain)
    found = f"{summarize(faulty, 'puts/s')} against {summarize(plain, 'puts/s')}: {number(ratio)} times"
    return [Check("etcd's serial puts under `--disk-faults`", found, f"at least {_GOAL}", ratio >= _GOAL)]


def _measure() -> tuple[list[float], list[float]]:
    rates: tuple[list[float], list[float]] = [], []
    with (
        Cluster(offline=True, fast_probes=True) as plain,
        Cluster(offline=True, fast_probes=True, disk_faults=True) as faulty,
    ):
        for cluster in (plain, faulty):
            cluster.apply(*_one_member())
            cluster.wait()
        for _ in range(ROUNDS):
            for cluster, samples in zip((plain, faulty), rates, strict=True):
                samples.append(float(cluster.exec("etcd-0", sys.executable, "-c", _PUTS).stdout))
    return rates


def _one_member() -> list[dict]:
    """With no peers to wait for, the disk is the largest part of a put."""
    service, members = yaml.safe_load_all((Path(__file__).parent.parent / "examples/etcd.yaml").read_text())
    members["spec"]["replicas"] = 1
    command = members["spec"]["template"]["spec"]["containers"][0]["command"]
    command[:] = [word.partition(",")[0] for word in command]
    return [service, members]
