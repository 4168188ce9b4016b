"""A cluster from a snapshot, beside a plain copy of the same files and an empty cluster's start."""

import asyncio
import os
import shutil
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.results import Check
from covey import Cluster

ROUNDS = 5
_FILES, _FILE_BYTES = 256, 4 << 20
_CLAIM = """
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 2Gi}}}
"""


async def start_from_snapshot() -> list[Check]:
    plain, restored = await asyncio.to_thread(_measure)
    work = "A plain copy of 1 GiB plus an empty cluster's start, then a start from a snapshot of it"
    return [Check.growth(work, "s", plain, restored, 1.2)]


def _measure() -> tuple[list[float], list[float]]:
    plain, restored = [], []
    with TemporaryDirectory() as scratch:
        snapshot, copy = Path(scratch, "snapshot"), Path(scratch, "copy")
        _seed(snapshot)
        for _ in range(ROUNDS):
            began = time.monotonic()
            subprocess.run(["cp", "-r", snapshot / "files", copy], check=True)
            with Cluster(offline=True):
                plain.append(time.monotonic() - began)
            shutil.rmtree(copy)
            began = time.monotonic()
            with Cluster(snapshot=snapshot):
                restored.append(time.monotonic() - began)
    return plain, restored


def _seed(snapshot: Path) -> None:
    with Cluster(offline=True) as cluster:
        cluster.apply(_CLAIM)
        data = cluster.dir / f"claims/v1/default_data_{cluster.get('pvc/data')['metadata']['uid']}"
        data.mkdir(exist_ok=True)
        for number in range(_FILES):
            (data / str(number)).write_bytes(os.urandom(_FILE_BYTES))
        cluster.snapshot(snapshot)
