"""Each part boots the virtual machine, and runs some tests in it as an ordinary user."""

import pytest

from tests.vm.machine import run_in_machine

SECONDS = 3600
PARTS = {
    "host": ["tests/vm/guest/test_host.py", "tests/e2e/test_up_down_run.py::test_the_demo"],
    "limits": [
        "tests/e2e/limits",
        "tests/slow/limits/test_limits.py::test_cgroups_are_removed_even_after_a_crash",
        "tests/slow/limits/test_limits.py::test_cpu_and_pid_limits_are_enforced_by_a_cgroup_and_top_shows_usage",
        "tests/slow/limits/test_limits.py::test_a_limit_too_low_to_start_under_is_named",
    ],
    "pods": ["tests/vm/guest/test_hundred_pods.py"],
    "clocks": ["tests/linux/clock", "tests/slow/test_clock_fault.py"],
    "postgresql": ["examples/power-loss"],
    "sentinel": ["examples/sentinel"],
    "etcd": ["examples/etcd-random"],
}


@pytest.mark.timeout(SECONDS + 60)
@pytest.mark.parametrize("part", PARTS)
def test_part(part):
    options = "-v", "--tb=short", "--no-header", "--color=no", "-p", "no:cacheprovider"
    assert run_in_machine("python", "-m", "pytest", *options, *PARTS[part], timeout=SECONDS) == 0
