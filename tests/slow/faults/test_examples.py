"""The examples in which a fault catches a setting that loses data, and the right one passes."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.linux.fuse.mounts import needs_fuse
from tests.support.programs import ROOT, program


@pytest.mark.parametrize(
    ("example", "server", "tests"),
    [
        pytest.param("power-loss", "initdb", 3, marks=needs_fuse),
        pytest.param("etcd-random", "etcd", 2, marks=needs_fuse),
        ("sentinel", "redis-server", 2),
    ],
)
def test_example(example, server, tests):
    found = Path(program(server))
    path = f"{found.resolve().parent}:{found.parent}:{os.environ['PATH']}"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", ROOT / "examples" / example]
    done = subprocess.run(command, env={**os.environ, "PATH": path}, capture_output=True, text=True)
    assert (done.returncode, f"{tests} passed" in done.stdout) == (0, True), done.stdout
