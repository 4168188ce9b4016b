"""Shell commands and manifest parts for the tests of limits."""

import json

MI = 1 << 20
MAX_PIDS = 200
#: Prints the memory limit, the CPU quota and the pid limit, under either version of cgroups.
SHOW_LIMITS = (
    "cd /sys/fs/cgroup; echo $(cat memory.max memory/memory.limit_in_bytes) "
    "$(cut -d' ' -f1 cpu.max cpu/cpu.cfs_quota_us) $(cat pids.max pids/pids.max)"
)


def hold(mebibytes):
    """Fills this much memory, and keeps it: dd blocks on a pipe that nobody reads."""
    return f"dd if=/dev/zero bs={mebibytes}M count=1 | sleep 600"


def limits(**amounts):
    return {"limits": {name.replace("_", "-"): amount for name, amount in amounts.items()}}


def resize(ns, **resources):
    patch = {"spec": {"containers": [{"name": "main", "resources": resources}]}}
    ns.kubectl("patch", "pod", "p", "--subresource=resize", "--patch", json.dumps(patch))
