"""Measure covey, beside Kubernetes where it can be. Progress goes to stderr, and Markdown to stdout."""

import argparse
import compileall
import gc
import os
import platform
import re
import resource
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from pathlib import Path

import uvloop

import covey
from bench import (
    churn,
    clusters,
    cold_start,
    dev,
    disks,
    image_load,
    kills,
    large_cluster,
    links,
    load,
    many_nodes,
    network,
    operators,
    policies,
    scheduling,
    snapshots,
    stalls,
    timeline,
    watches,
)
from bench.results import Check, Comparison, Measurements, line, table

_SIDE_BY_SIDE = {"start": cold_start, "scheduling": scheduling, "watches": watches, "operators": operators}
_ALONE: dict[str, Callable[[], Awaitable[list[Check]]]] = {
    "pods": scheduling.grow_pods,
    "groups": scheduling.grow_groups,
    "cluster-ips": scheduling.grow_cluster_ips,
    "throughput": network.throughput,
    "endpoints": network.grow_services,
    "policies": policies.policies,
    "real-pods": load.real_pods,
    "clients": load.demanding_clients,
    "stalls": stalls.bystander,
    "links": links.links,
    "disks": disks.serial_puts,
    "snapshots": snapshots.start_from_snapshot,
    "image": image_load.load_and_unpack,
    "dev": dev.save_to_ready,
    "timeline": timeline.timeline,
    "page": timeline.page,
    "large-cluster": large_cluster.memory,
    "many-nodes": many_nodes.many_nodes,
    "churn": churn.churn,
    "kills": kills.kills,
}
_NAMES = [*_SIDE_BY_SIDE, *_ALONE]
_ONLY_BY_NAME = ("many-nodes", "churn", "kills")


async def _compare(name: str, covey_only: bool) -> tuple[list[tuple[str, ...]], list[Check]]:
    """The sides take turns, so that a drifting machine slows both alike."""
    workload = _SIDE_BY_SIDE[name]
    ours: Measurements = defaultdict(list)
    theirs: Measurements | None = None if covey_only else defaultdict(list)
    for _ in range(workload.ROUNDS):
        if theirs is not None:
            await workload.measure(clusters.kubernetes, theirs)
        await workload.measure(clusters.covey, ours)
    rows = [comparison.cells(theirs, ours) for comparison in workload.COMPARISONS]
    return rows, watches.checks(ours) if workload is watches else []


async def _run(names: list[str], covey_only: bool) -> str:
    compared, checked = [], []
    for name in names:
        began = time.monotonic()
        print(f"{name}...", file=sys.stderr)
        rows, checks = (
            await _compare(name, covey_only) if name in _SIDE_BY_SIDE else ([], await _ALONE[name]())
        )
        compared += rows
        checked += (cells := [check.cells() for check in checks])
        print(*map(line, rows + cells), f"{time.monotonic() - began:.0f} s\n", sep="\n", file=sys.stderr)
    tables = ((Comparison.HEADINGS, compared), (Check.HEADINGS, checked))
    return "\n\n".join(table(headings, rows) for headings, rows in tables if rows)


def _describe_host() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"Measured on {len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()} "
        f"with {memory:.0f} GiB, Linux {platform.release().partition('-')[0]} and "
        f"Python {platform.python_version()}. The load average at the start was {os.getloadavg()[0]:.1f}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    about_names = f"of {', '.join(_NAMES)}; by default all but {', '.join(_ONLY_BY_NAME)}"
    parser.add_argument("names", nargs="*", metavar="NAME", help=about_names)
    parser.add_argument("--covey-only", action="store_true", help="leave Kubernetes out")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in _NAMES]:
        parser.error(f"no workload is named {unknown[0]!r}: choose from {', '.join(_NAMES)}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the clusters are stopped
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    gc.set_threshold(100_000)  # or 7,000 open watches would slow the client
    compileall.compile_dir(covey.__path__[0], quiet=1)  # as pip does, except for an editable install
    names, host = arguments.names or [name for name in _NAMES if name not in _ONLY_BY_NAME], _describe_host()
    print(uvloop.run(_run(names, arguments.covey_only)), host, sep="\n\n")


if __name__ == "__main__":
    main()
