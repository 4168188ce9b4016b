"""Puts the guard in this process and in every cluster that a test starts, and checks it after each test."""

import os
from pathlib import Path

import pytest

from tests.support.loop_guard.hooks import Guard

_ADVICE = (
    "These calls ran on a cluster's event loop. Move file and process work to a ThreadPool, and bound the "
    "rest. Each place is reported once; tests/support/loop_guard/hooks.py has the rules.\n"
)


@pytest.fixture(scope="session", autouse=True)
def loop_guard_report(tmp_path_factory):
    """The file of findings. What a test reads from it no longer fails that test."""
    path = tmp_path_factory.mktemp("loop-guard") / "report"
    with path.open("ab", buffering=0) as writer, path.open() as reader, pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOOP_GUARD_REPORT", str(path))
        patch.setenv("PYTHONPATH", str(Path(__file__).parent / "site"), prepend=os.pathsep)
        guard = Guard(lambda text: writer.write(text.encode()), whole_process=False)
        guard.install()
        guard.count_writes()
        yield reader
        guard.armed = False
        _fail_on_findings(reader)


@pytest.fixture(autouse=True)
def nothing_blocks_the_loop(loop_guard_report):
    yield
    _fail_on_findings(loop_guard_report)


def _fail_on_findings(report):
    if findings := report.read():
        pytest.fail(_ADVICE + findings, pytrace=False)
