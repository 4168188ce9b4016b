"""How true a link's delay is, what it carries, and what it costs the pairs that it spares."""

import asyncio
from statistics import median

from bench import objects
from bench.network import SINK
from bench.results import Check, number, summarize
from covey import Cluster

ROUNDS = 40
_ROUND_TRIPS = """
import socket, sys, time
for _ in range(50):
    start = time.monotonic()
    with socket.create_connection((sys.argv[1], 8080)):
        print((time.monotonic() - start) * 1000)
"""
# What is sent after the warm-up is what arrives, since by then the socket's buffer stays full.
_STREAMS = """
import socket, sys, time
chunk, warm_up, length = bytes(1 << 18), float(sys.argv[2]), float(sys.argv[3])
def send_for(seconds):
    sent, start = 0, time.monotonic()
    while (elapsed := time.monotonic() - start) < seconds:
        sent += connection.send(chunk)
    return sent * 8 / elapsed / 1e6
for _ in range(int(sys.argv[4])):
    with socket.create_connection((sys.argv[1], 8080)) as connection:
        send_for(warm_up)
        print(send_for(length))
"""


async def links() -> list[Check]:
    trips, rates, plain, spared = await asyncio.to_thread(_measure)
    ratio = median(spared) / median(plain)
    compared = f"{summarize(plain, 'Mbit/s')}, then {summarize(spared, 'Mbit/s')}: {number(ratio)} times"
    trip = f"{median(trips):.1f} ms ({min(trips):.1f} to {max(trips):.1f})"
    return [
        Check("A round trip over a 50 ms link", trip, "98 to 102 ms", abs(median(trips) - 100) <= 2),
        Check(
            "One TCP stream over that link", summarize(rates, "Mbit/s"), "at least 200", median(rates) >= 200
        ),
        Check(
            "One TCP stream to a third pod, without and with that link",
            compared,
            "at least 0.95 times",
            ratio >= 0.95,
        ),
    ]


def _measure() -> tuple[list[float], ...]:
    probe = {"tcpSocket": {"port": 8080}}
    sinks = objects.stateful_set("sink", 2, image="host", command=["python3", "-c", SINK], startupProbe=probe)
    with Cluster(offline=True, fast_probes=True) as cluster:
        cluster.apply(sinks, objects.stateful_set("source", 1, image="host"))
        cluster.wait()
        far, near = (cluster.get(f"sink-{number}")["status"]["podIP"] for number in (0, 1))

        def run(script: str, *arguments: str | float) -> list[float]:
            printed = cluster.exec("source-0", "python3", "-c", script, *arguments).stdout
            return [float(figure) for figure in printed.split()]

        plain, spared = [], []
        for _ in range(ROUNDS):  # in turns, so that a drifting machine slows both alike
            plain += run(_STREAMS, near, 0.02, 0.2, 2)
            with cluster.faults.link("source-0", "sink-0", delay=0.05):
                spared += run(_STREAMS, near, 0.02, 0.2, 2)
        with cluster.faults.link("source-0", "sink-0", delay=0.05):
            return run(_ROUND_TRIPS, far), run(_STREAMS, far, 2, 3, 5), plain, spared
