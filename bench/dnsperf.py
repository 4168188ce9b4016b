"""dnsperf, run in a pod's network and asking for pods' names."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from bench import objects
from bench.clusters import RunningCluster, run

_ALL_FOUND = r"Response codes: +NOERROR (\d+) \(100.00%\)\n"


@dataclass(frozen=True)
class Answers:
    per_second: float
    lost: int
    slowest_ms: float


def dnsperf(cluster: RunningCluster, pods: Iterable[str], seconds: int, *options: str) -> Answers:
    """`pods` are of StatefulSets that have a Service of their own name."""
    queries = "".join(f"{pod}.{pod.rpartition('-')[0]}.default.svc.cluster.local A\n" for pod in pods)
    (path := cluster.directory.parent / "queries").write_text(queries)
    client_pid = cluster.processes.running(*objects.SLEEP)[0]
    enter = ["nsenter", f"--target={client_pid}", "--net"]
    command = [*enter, "dnsperf", "-s", cluster.dns_address, "-d", str(path)]
    # On Kubernetes a name trails its pod's readiness.
    if not any(re.search(_ALL_FOUND, run(*command, "-n", "1", "-Q", "100")) for _ in range(100)):
        raise RuntimeError("some pods never got a name")
    output = run(*command, "-l", str(seconds), *options)

    def figure(pattern: str) -> float:
        if (found := re.search(pattern, output)) is None:
            raise RuntimeError(f"dnsperf did not print {pattern!r}:\n{output}")
        return float(found[1])

    figure(_ALL_FOUND)
    return Answers(
        figure(r"Queries per second: +([\d.]+)"),
        int(figure(r"Queries lost: +(\d+)")),
        figure(r"Average Latency.* max ([\d.]+)") * 1000,
    )
