"""Unpacks what `write_state.py` packed, and reads a cluster as that did."""

import json
import lzma
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.command import covey


@contextmanager
def unpacked(release, path):
    """The release's image cache is in use for the length of the block."""
    archive = lzma.decompress((Path(__file__).parent / release / "state.tar.xz").read_bytes())
    subprocess.run(["tar", "-xpf", "-", "--no-same-owner"], input=archive, cwd=path, check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COVEY_CACHE", str(path / "cache"))
        yield path


def within(new, old):
    """`new` without the fields that `old` lacks, since a release may add a default."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: within(new[key], old[key]) for key in old if key in new}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return list(map(within, new, old))
    return new


def faults_of(cluster):
    """By ID, and without the fields whose wording may change."""
    listed = json.loads(covey("fault", "list", "-o", "json", "--dir", cluster.dir).stdout)
    return {f["id"]: {key: f[key] for key in ("kind", "startedAt", "endsAt", "error")} for f in listed}


def saved_logs(cluster, path):
    cluster.save_artifacts(path)
    return {str(log.relative_to(path)): log.read_text() for log in path.glob("logs/*/*/*.log")}
