"""What the files of a cgroup hold, in version 1 and in version 2."""

import math
from dataclasses import dataclass

_PERIOD_MICROSECONDS = 100_000
_NO_LIMIT_V1 = 2**63 - 4096
_MAX_SHARES = 262_144
_MAX_QUOTA = 2**44 - 1

#: By cgroup version.
MEMORY_USAGE = {1: "memory.usage_in_bytes", 2: "memory.current"}
MEMORY_LIMIT = {1: "memory.limit_in_bytes", 2: "memory.max"}
OOM_COUNTERS = {1: "memory.oom_control", 2: "memory.events"}
INACTIVE_FILE = {1: "total_inactive_file", 2: "inactive_file"}
#: A kernel that does not account for swap lacks these.
SWAP_LIMIT = {1: "memory.memsw.limit_in_bytes", 2: "memory.swap.max"}


@dataclass(frozen=True, slots=True)
class Limits:
    """Zero means no limit. Memory is in bytes, and CPU in millicores."""

    memory: int = 0
    cpu: int = 0
    pids: int = 0
    cpu_request: int = 0

    @property
    def controllers(self) -> list[str]:
        """Those that have a limit to enforce."""
        amounts = {"memory": self.memory, "cpu": self.cpu, "pids": self.pids}
        return [controller for controller, amount in amounts.items() if amount]


def limit_files(version: int, controller: str, limits: Limits) -> dict[str, str]:
    """The settings of one controller, as the kubelet and its runtime compute them. Nothing may swap."""
    if controller == "pids":
        return {"pids.max": str(limits.pids or "max")}
    if controller == "memory":
        memory = min(limits.memory, _NO_LIMIT_V1)
        if version == 1:
            return dict.fromkeys((MEMORY_LIMIT[1], SWAP_LIMIT[1]), str(memory or _NO_LIMIT_V1))
        return {MEMORY_LIMIT[2]: str(memory or "max"), SWAP_LIMIT[2]: "0"}
    quota = limits.cpu and min(max(1000, limits.cpu * _PERIOD_MICROSECONDS // 1000), _MAX_QUOTA)
    shares = min(max(2, limits.cpu_request * 1024 // 1000), _MAX_SHARES)
    if version == 1:
        period = {"cpu.cfs_period_us": str(_PERIOD_MICROSECONDS)}
        return period | {"cpu.cfs_quota_us": str(quota or -1), "cpu.shares": str(shares)}
    return {"cpu.max": f"{quota or 'max'} {_PERIOD_MICROSECONDS}", "cpu.weight": str(_weight(shares))}


def shown_files(version: int, controller: str, limits: Limits, used: int) -> dict[str, str]:
    """What stands in for a controller's files where there is no cgroup. `used` is memory, in bytes."""
    files = limit_files(version, controller, limits)
    if controller != "memory":
        return files
    files[MEMORY_USAGE[version]] = str(used)
    if version == 2:
        return files | {"memory.high": "max", "memory.stat": f"anon {used}\nfile 0\ninactive_file 0"}
    limit = files[MEMORY_LIMIT[1]]
    stat = {"rss": used, "cache": 0, "total_rss": used, "total_cache": 0, "total_inactive_file": 0}
    hierarchical = f"hierarchical_memory_limit {limit}\nhierarchical_memsw_limit {limit}"
    return files | {
        "memory.memsw.usage_in_bytes": str(used),
        "memory.soft_limit_in_bytes": str(_NO_LIMIT_V1),
        "memory.use_hierarchy": "1",
        "memory.stat": "".join(f"{name} {value}\n" for name, value in stat.items()) + hierarchical,
    }


def counter(text: str, name: str) -> int:
    """One value from a file of `name value` lines, or 0."""
    return next((int(words[1]) for words in map(str.split, text.splitlines()) if words[:1] == [name]), 0)


def _weight(shares: int) -> int:
    """The curve of runc and crun, through v1's and v2's minimums, defaults and maximums."""
    log = math.log2(shares)
    return math.ceil(round(10 ** ((log * log + 125 * log) / 612 - 7 / 34), 6))
