"""Creates, breaks and deletes workloads for an hour, to find leaks."""

import subprocess
import time
from itertools import count
from statistics import median

from bench import objects
from bench.api_steps import ready_replicas, until
from bench.clusters import Parts, RunningCluster, covey
from bench.results import Check, number
from covey.api.objects import Key, name_of, uid_of
from covey.api.pods import is_ready
from covey.api.resources import LEADER_WORKER_SETS, NAMESPACES, PODS, SERVICES, STATEFUL_SETS
from covey.client.http import HttpClient

MINUTES = 60
#: Watch histories and the memory of past events fill up to their bounds meanwhile.
_WARM_MINUTES = 5
_CYCLE_PODS = 5 + 2 * 3 + 1
#: (title, unit, the growth that counts as none)
_GAUGES = (
    ("Memory (PSS)", "MiB", 1.05),
    ("Descriptors", "", 1),
    ("Processes", "", 1),
    ("Disk", "MiB", 1.05),
    ("Disk apart from `history/`", "MiB", 1.05),
)


async def churn() -> list[Check]:
    minutes: list[list[tuple[float, ...]]] = [[] for _ in range(MINUTES)]
    with covey(Parts.NODE) as cluster:
        async with cluster.client() as client:
            began, names = time.monotonic(), (f"churn-{n}" for n in count())
            while (minute := int(time.monotonic() - began) // 60) < MINUTES:
                await _cycle(client, next(names))
                await cluster.processes.cpu_seconds_when_idle()
                minutes[minute].append(_gauges(cluster))
    pods, checks = sum(map(len, minutes)) * _CYCLE_PODS, []
    for index, (title, unit, most) in enumerate(_GAUGES):
        medians = [median(sample[index] for sample in minute) for minute in minutes]
        work = f"{title} in every {_WARM_MINUTES}th of {MINUTES} minutes of churn ({pods:,} real pods)"
        goal = f"within {most - 1:.0%} of" if most > 1 else "no more than"
        met = medians[-1] <= medians[_WARM_MINUTES - 1] * most
        shown = medians[_WARM_MINUTES - 1 :: _WARM_MINUTES]
        found = f"{', '.join(map(number, shown))} {unit}".strip()
        checks.append(Check(work, found, f"ends {goal} minute {_WARM_MINUTES}", met))
    return checks


async def _cycle(client: HttpClient, namespace: str) -> None:
    listener = {
        "command": ["httpd", "-f", "-vv", "-p", "8080"],
        "readinessProbe": {"tcpSocket": {"port": 8080}, "periodSeconds": 1},
    }
    stateful = objects.stateful_set(
        "web", 5, namespace, volumeMounts=[{"name": "data", "mountPath": "/data"}], **listener
    )
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    stateful["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": claim}]
    await client.create(NAMESPACES, objects.make(NAMESPACES, namespace))
    await client.create(SERVICES, objects.service("web", namespace, headless=False))
    await client.create(STATEFUL_SETS, stateful)
    await client.create(LEADER_WORKER_SETS, objects.leader_worker_set("model", 2, 3, namespace))
    await until(client, STATEFUL_SETS, ready_replicas(5))
    await until(client, LEADER_WORKER_SETS, ready_replicas(2))
    deleted_uid = uid_of(await client.get(PODS, Key(namespace, "web-0")))
    await client.delete(PODS, Key(namespace, "web-0"), grace=0)
    await until(client, PODS, lambda pods: sum(is_ready(p) and uid_of(p) != deleted_uid for p in pods) == 11)
    await client.delete(NAMESPACES, Key("", namespace))
    await until(client, NAMESPACES, lambda left: namespace not in map(name_of, left))


def _gauges(cluster: RunningCluster) -> tuple[float, ...]:
    processes = cluster.processes
    disk = _disk_mib(cluster), _disk_mib(cluster, "--exclude=history")
    return processes.memory_mib(), processes.descriptors(), len(processes.pids()), *disk


def _disk_mib(cluster: RunningCluster, *flags: str) -> float:
    # du fails, yet prints its total, if a file goes while it counts.
    done = subprocess.run(["du", "-sk", *flags, cluster.directory], capture_output=True)
    return int(done.stdout.split()[0]) / 1024
