"""From a save under `covey dev` to three pods Ready on the new code, beside covey's own cold start."""

import asyncio
import json
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from bench import clusters, cold_start, objects
from bench.results import Check
from covey import Cluster
from covey.api.pods import is_ready

ROUNDS = 5
_PROGRAM = "echo {}\nexec sleep 86400\n"


async def save_to_ready() -> list[Check]:
    cold, saves = await asyncio.to_thread(_measure)
    work = "covey's cold start, then from a save under `covey dev` to 3 host pods Ready on the new code"
    return [Check.growth(work, "s", cold, saves, 0.5)]


def _measure() -> tuple[list[float], list[float]]:
    cold, saves = [], []
    with TemporaryDirectory(prefix="bench-") as scratch:
        source, log, directory = Path(scratch, "app.sh"), Path(scratch, "log"), Path(scratch, "cluster")
        source.write_text(_PROGRAM.format("first"))
        pods = objects.stateful_set("app", cold_start.FIRST, image="host", command=["sh", "app.sh"])
        manifest = {
            "apiVersion": "v1",
            "kind": "List",
            "items": [objects.service("app", headless=True), pods],
        }
        Path(scratch, "app.json").write_text(json.dumps(manifest))
        command = [Path(sys.executable).with_name("covey"), "dev", "--offline", f"--dir={directory}"]
        with log.open("w") as output:
            dev = subprocess.Popen(
                [*command, "-f", "app.json", "--watch", "app.sh"], cwd=scratch, stdout=output, stderr=output
            )
        try:
            _until(lambda: "watching" in log.read_text())
            with Cluster.attach(directory) as cluster:
                for number in range(ROUNDS):
                    cluster.wait()
                    cold.append(cold_start.seconds_to_start(clusters.covey))
                    saves.append(_save(cluster, source, f"version-{number}"))
        finally:
            dev.send_signal(signal.SIGINT)
            dev.wait(60)
    return cold, saves


def _save(cluster: Cluster, source: Path, word: str) -> float:
    old = {pod["metadata"]["uid"] for pod in cluster.list("pods")}

    def runs_new_code() -> bool:
        new = [pod for pod in cluster.list("pods") if pod["metadata"]["uid"] not in old and is_ready(pod)]
        return len(new) == len(old) and all(word in cluster.logs(pod["metadata"]["name"]) for pod in new)

    began = time.monotonic()
    source.write_text(_PROGRAM.format(word))
    _until(runs_new_code)
    return time.monotonic() - began


def _until(check: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 60
    while not check():
        if time.monotonic() > deadline:
            raise TimeoutError("covey dev did not get there in 60 s")
        time.sleep(0.02)
