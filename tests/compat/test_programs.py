"""A program and a pytest suite that passed on 0b619be pass unchanged."""

import shutil
import subprocess
import sys
from pathlib import Path

RELEASE = Path(__file__).parent / "0b619be"


def python(directory, *arguments):
    done = subprocess.run(
        [sys.executable, *arguments], cwd=directory, capture_output=True, text=True, timeout=150
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_program(tmp_path):
    assert python(tmp_path, RELEASE / "program.py") == "done\n"


def test_the_pytest_suite(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")  # the other plugins are slow to import
    shutil.copy(RELEASE / "suite.py", tmp_path)
    assert "2 passed" in python(tmp_path, "-m", "pytest", "-p", "covey", "--strict-markers", "suite.py")
