"""Finds out for `covey doctor` how a cluster would enforce limits, by making a cgroup as one does."""

import subprocess
import sys
import tempfile
from pathlib import Path

from covey.linux.cgroups.cgroup import Cgroup
from covey.linux.cgroups.host import (
    cgroup_name,
    find_layout,
    in_scope,
    leave_scope_root,
    remove_recorded_cgroups,
)
from covey.linux.cgroups.layout import CONTROLLERS

_FIX = (
    "With systemd and cgroup v2, run `sudo loginctl enable-linger $USER`, and give user@.service "
    "`Delegate=cpu memory pids` with `sudo systemctl edit user@.service`; or run covey as root"
)


def check_limits() -> tuple[str, str, str]:
    """Returns the check's subject, its problem if it has one, and the fix."""
    with tempfile.TemporaryDirectory(prefix="covey-") as directory:
        command = in_scope(Path(directory), [sys.executable, "-P", "-m", __name__, directory])
        output = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    version, *controllers = output.split() or [""]
    return describe(version, controllers)


def describe(version: str, controllers: list[str]) -> tuple[str, str, str]:
    missing = [name for name in CONTROLLERS if name not in controllers]
    if not missing:
        return f"limits, by cgroup v{version}", "", ""
    problems = []
    if "memory" in missing:
        problems.append("covey watches memory itself, and misses short spikes, tmpfs files and kernel memory")
    if shown := [name for name in missing if name != "memory"]:
        problems.append(f"{' and '.join(shown)} limits are shown to containers but not enforced")
    subject = f"limits, partly by cgroup v{version}" if controllers else "limits, with no cgroup"
    return subject, "; ".join(problems), _FIX


def _print_controllers(cluster: Path) -> None:
    name = cgroup_name(cluster)
    leave_scope_root(name)
    try:
        cgroup = Cgroup.for_cluster(find_layout(name), name, cluster)
        print(cgroup.version, *cgroup.directories)
    finally:
        remove_recorded_cgroups(cluster)


if __name__ == "__main__":
    _print_controllers(Path(sys.argv[1]))
