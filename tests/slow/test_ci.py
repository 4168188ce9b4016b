"""What docs/ci.md tells people to run."""

import os
import re
import subprocess
from pathlib import Path

from tests.support.command import COVEY
from tests.support.programs import ROOT, program


def block(language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs/ci.md").read_text(), re.S)[1]


def test_the_workflow_passes_actionlint():
    done = subprocess.run([program("actionlint"), "-"], input=block("yaml"), capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr


def test_the_chart_keeps_its_data_through_an_upgrade_and_a_drain(tmp_path):
    programs = [Path(program(name)).resolve() for name in ("valkey-server", "helm", "kubectl")]
    folders = [str(path.parent) for path in (Path(COVEY), *programs)]
    env = {**os.environ, "PATH": ":".join([*folders, os.environ["PATH"]]), "HOME": str(tmp_path)}
    done = subprocess.run(
        ["bash", "-ec", block("sh")], cwd=ROOT, env=env, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stdout + done.stderr
    for member in range(3):
        assert f"db-{member}.db: get before-upgrade is one" in done.stdout
        assert f"db-{member}.db: get before-drain is two" in done.stdout
