"""Measures covey's commands on a simulated cluster of thousands of nodes, beside one a tenth of its size."""

import os
import re
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

import orjson

from bench import objects
from bench.clusters import COVEY
from bench.processes import Processes
from bench.results import Check, Measurements, summarize
from covey.api.objects import Obj

NODES, GROUPS, GROUP_SIZE = 7000, 7500, 4
ROUNDS = 3
_LIMIT_SECONDS = 900
_WAIT = ("--wait", f"--timeout={_LIMIT_SECONDS}")
_SIMULATE = ("--offline", "--simulate")
_USABLE_SECONDS = 30
_MAX_MIB = 4096


@dataclass(frozen=True)
class _Cost:
    seconds: float
    cpu_seconds: float
    peak_mib: float


@dataclass(frozen=True)
class _Cluster:
    directory: Path
    manifest: str

    def covey(self, *arguments: str) -> _Cost:
        """Runs a command, and returns what the command's own process used."""
        command = ["timeout", str(_LIMIT_SECONDS + 60), COVEY, *arguments, f"--dir={self.directory}"]
        env, began = {**os.environ, "COVEY_CACHE": f"{self.directory.parent}/cache"}, time.monotonic()
        with TemporaryFile("w+") as output:
            process = subprocess.Popen(command, stdout=output, stderr=output, env=env)
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
            if process.returncode:
                output.seek(0)
                raise RuntimeError(f"covey {' '.join(arguments)}: {output.read(2000)}")
        return _Cost(time.monotonic() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)

    @property
    def processes(self) -> Processes:
        return Processes((int((self.directory / "covey.pid").read_text()),))

    def peak_mib(self) -> float:
        texts = (Path(f"/proc/{pid}/status").read_text() for pid in self.processes.pids())
        return sum(int(kib) for text in texts for kib in re.findall(r"VmHWM:\s*(\d+)", text)) / 1024


@contextmanager
def _directory_for(workload: Obj) -> Iterator[_Cluster]:
    with TemporaryDirectory(prefix="bench-") as scratch:
        cluster = _Cluster(Path(scratch, "cluster"), f"{scratch}/workload.json")
        Path(cluster.manifest).write_bytes(orjson.dumps(workload))
        try:
            yield cluster
        finally:
            cluster.covey("down", "--purge")


def _three_pods(nodes: int) -> float:
    """Returns the CPU seconds from no cluster to three pods Ready."""
    workload = objects.stateful_set("few", 3)
    del workload["spec"]["template"]["spec"]["tolerations"]  # so that the pods need a Ready node
    with _directory_for(workload) as cluster:
        command = cluster.covey("up", *_SIMULATE, f"--nodes={nodes}", "-f", cluster.manifest, *_WAIT)
        return command.cpu_seconds + cluster.processes.cpu_seconds()


@contextmanager
def _filled(nodes: int, groups: int, into: Measurements) -> Iterator[_Cluster]:
    with _directory_for(objects.leader_worker_set("many", groups, GROUP_SIZE)) as cluster:
        cluster.covey("up", "--detach", *_SIMULATE, f"--nodes={nodes}")
        before = cluster.processes.cpu_seconds()
        command = cluster.covey("apply", "-f", cluster.manifest, *_WAIT)
        cpu_seconds = cluster.processes.cpu_seconds() - before + command.cpu_seconds
        into["cpu"].append(cpu_seconds / (groups * GROUP_SIZE) * 1000)
        into["apply peak"].append(command.peak_mib)
        yield cluster


def _use(cluster: _Cluster, into: Measurements) -> None:
    for name in ("status", "why"):
        command = cluster.covey(name)
        into[name].append(command.seconds)
        into[f"{name} peak"].append(command.peak_mib)
    peak = cluster.peak_mib()
    into["restart"].append(cluster.covey("down").seconds + cluster.covey("up", "--detach").seconds)
    cluster.covey("wait", f"--timeout={_LIMIT_SECONDS}")
    into["peak"].append(max(peak, cluster.peak_mib()))


async def many_nodes() -> list[Check]:
    small: Measurements = defaultdict(list)
    large: Measurements = defaultdict(list)
    for _ in range(ROUNDS):
        small["three"].append(_three_pods(1000))
        large["three"].append(_three_pods(10_000))
        with _filled(NODES // 10, GROUPS // 10, small):
            pass
        with _filled(NODES, GROUPS, large) as cluster:
            _use(cluster, large)
    return _checks(small, large)


def _checks(small: Measurements, large: Measurements) -> list[Check]:
    def each(names: tuple[str, ...], unit: str) -> str:
        return "; ".join(summarize(large[name], unit) for name in names)

    sizes = f"{NODES // 10} nodes and {GROUPS // 10} groups of {GROUP_SIZE} to {NODES:,} and {GROUPS:,}"
    times, peaks = ("status", "why", "restart"), ("peak", "apply peak", "status peak", "why peak")
    per_pod = f"CPU per pod until `apply --wait` returns, the command's included, from {sizes}"
    three_pods = "CPU from no cluster to 3 simulated pods Ready, from 1,000 to 10,000 nodes"
    return [
        Check.growth(per_pod, "ms", small["cpu"], large["cpu"], 1.5),
        Check(
            "Time at the larger size for `status`; `why`; `down` and `up`",
            each(times, "s"),
            f"each within {_USABLE_SECONDS} s",
            all(max(large[name]) <= _USABLE_SECONDS for name in times),
        ),
        Check(
            "Peak memory (RSS) there of the cluster; `apply`; `status`; `why`",
            each(peaks, "MiB"),
            "the cluster and any one command under 4 GiB",
            max(large["peak"]) + max(max(large[name]) for name in peaks[1:]) < _MAX_MIB,
        ),
        Check.growth(three_pods, "s", small["three"], large["three"], 10),
    ]
