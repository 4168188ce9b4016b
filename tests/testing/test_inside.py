"""`pytest --covey-inside`. tests/slow runs the same suite as an ordinary user, and under xdist."""

import os
import socket
from pathlib import Path

from covey.linux.ids import subordinate_ranges
from tests.support.programs import program


def test_a_suite_runs_inside(pytester, monkeypatch):
    pytester.makepyfile(test_suite=Path(__file__).with_name("inside_suite.py").read_text())
    with socket.create_server(("127.0.0.1", 0)) as on_host:
        monkeypatch.setenv("PATH", str(Path(program("kubectl")).parent), prepend=":")
        monkeypatch.setenv("HOST_PORT", str(on_host.getsockname()[1]))
        monkeypatch.setenv("EXPECTED_UID", str(os.getuid()))
        monkeypatch.setenv("EXPECTED_RANGES", "2" if subordinate_ranges() else "1")
        result = pytester.runpytest_subprocess(
            "--covey-inside", "-p", "no:hypothesispytest", "-p", "no:asyncio"
        )
    result.assert_outcomes(passed=5)
