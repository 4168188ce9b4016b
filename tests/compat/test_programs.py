"""The program and the pytest suite that passed on each release pass unchanged."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.compat import RELEASES

HERE = Path(__file__).parent
#: How many tests each suite has, and the options that it was written for.
SUITES = {"0b619be": (2, []), "8c4878a": (4, ["--covey-inside", "--covey-artifacts=artifacts"])}


def python(directory, *arguments):
    done = subprocess.run(
        [sys.executable, *arguments], cwd=directory, capture_output=True, text=True, timeout=150
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("release", RELEASES)
def test_the_program(release, tmp_path):
    assert python(tmp_path, HERE / release / "program.py") == "done\n"


@pytest.mark.parametrize("release", RELEASES)
def test_the_pytest_suite(release, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")  # the other plugins are slow to import
    shutil.copy(HERE / release / "suite.py", tmp_path)
    count, options = SUITES[release]
    report = python(tmp_path, "-m", "pytest", "-p", "covey", "--strict-markers", *options, "suite.py")
    assert f"{count} passed" in report
