"""Compares covey and Kubernetes with real pods: cold start, memory, scaling up, and DNS."""

import time

from bench import objects
from bench.clusters import Parts, RunningCluster, Starter, covey
from bench.dnsperf import dnsperf
from bench.results import Comparison, Measurements
from bench.warm_start import PODS, warm_seconds

FIRST, MORE = PODS, 30
ROUNDS = 5
COMPARISONS = (
    Comparison(f"Cold start to {FIRST} pods Ready, through kubectl", "start", "s", 12),
    Comparison("Memory of all processes then (PSS)", "memory", "MiB", 8),
    Comparison(
        f"A new `Cluster`, {FIRST} pods Ready and its teardown, in a process that has made one before; "
        "against that cold start",
        "warm",
        "s",
        25,
        against="start",
    ),
    Comparison(f"{MORE} more pods Ready", "more", "s", 10),
    Comparison("DNS queries a second (dnsperf, pod names)", "dns", "", 4.5, more_is_better=True),
)


async def measure(start: Starter, into: Measurements) -> None:
    began = time.monotonic()
    with start(Parts.NODE) as cluster:
        _run_pods(cluster, "first", FIRST)
        into["start"].append(time.monotonic() - began)
        into["memory"].append(cluster.processes.memory_mib())
        await cluster.processes.cpu_seconds_when_idle()
        began = time.monotonic()
        _run_pods(cluster, "more", MORE)
        into["more"].append(time.monotonic() - began)
        await cluster.processes.cpu_seconds_when_idle()
        into["dns"].append(dnsperf(cluster, (f"more-{n}" for n in range(MORE)), seconds=2).per_second)
    if start is covey:
        into["warm"] += warm_seconds()


def seconds_to_start(start: Starter) -> float:
    """The first of `measure`'s figures, alone."""
    began = time.monotonic()
    with start(Parts.NODE) as cluster:
        _run_pods(cluster, "first", FIRST)
        return time.monotonic() - began


def _run_pods(cluster: RunningCluster, name: str, replicas: int) -> None:
    manifest = [objects.service(name, headless=True), objects.stateful_set(name, replicas)]
    cluster.kubectl("apply", "-f", "-", objects=manifest)
    ready = f"--for=jsonpath={{.status.readyReplicas}}={replicas}"
    cluster.kubectl("wait", ready, f"statefulset/{name}", "--timeout=5m")
