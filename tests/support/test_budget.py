"""The budget that `make test` runs under."""

import re
import subprocess
import sys
from pathlib import Path

from tests.support.budget import NICENESS, budget_for
from tests.support.programs import ROOT, program


def run_within(limits, script):
    code = f"from tests.support.budget import run; exit(run({['sh', '-c', script]}, {limits}))"
    return subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True, timeout=60)


def test_a_run_within_its_budget_has_low_priority_and_keeps_its_exit_code():
    done = run_within(budget_for(2, 20), "nice; exit 3")
    niceness, summary = done.stdout.splitlines()
    assert done.returncode == 3
    assert int(niceness) >= NICENESS
    assert re.match(r"Peak: \d+ of 2200 MiB of memory, \d+ of 100 processes, ", summary)


def test_a_detached_process_is_counted_and_ended_with_a_run_that_passes_its_budget():
    detach = f"(env -i {program('setsid')} {program('unshare')} -Urmn sleep 50 & echo $!)"
    done = run_within(budget_for(2, 20) | {"namespaces": 2}, f"{detach}; exec sleep 50")
    pid, summary, reason = done.stdout.splitlines()
    assert done.returncode == 1
    assert re.search(r" 2 of 100 processes, 3 of 2 namespaces, [1-9]\d* of \d+ mounts", summary)
    assert reason.startswith("Stopped: the run passed its budget of 2 namespaces")
    assert not Path("/proc", pid).exists()


def test_the_budget_grows_with_the_workers():
    assert budget_for(4, 20) == {name: 2 * limit for name, limit in budget_for(2, 20).items()}
    assert budget_for(1, 20) == budget_for(2, 20)
