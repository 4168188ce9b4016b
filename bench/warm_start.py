"""A `Cluster`'s whole life, in a process that has made one before. As a program, it prints the seconds."""

import os
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from bench import objects
from bench.clusters import COVEY, run
from bench.image import busybox_archive
from covey import Cluster

PODS = 3
_SAMPLES = 5


def warm_seconds() -> list[float]:
    """In a process of its own, so that its fork server shares no memory with a later cluster."""
    with TemporaryDirectory(prefix="bench-") as scratch:
        env = {**os.environ, "COVEY_CACHE": f"{scratch}/cache"}
        run(COVEY, "image", "load", busybox_archive(Path(scratch)), env=env)
        return list(map(float, run(sys.executable, "-m", __name__, env=env).split()))


def _seconds() -> float:
    began = time.monotonic()
    with Cluster(offline=True) as cluster:
        cluster.apply(objects.service("first", headless=True), objects.stateful_set("first", PODS))
        cluster.wait(*(f"pod/first-{n}" for n in range(PODS)), condition="Ready")
    return time.monotonic() - began


if __name__ == "__main__":
    _seconds()
    print(*(_seconds() for _ in range(_SAMPLES)))
