"""The kubelet's settings, which come from `covey up`. Upstream's counterpart is KubeletConfiguration."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, slots=True)
class KubeletConfig:
    #: The cluster's directory. The kubelet keeps `pods/` and `claims/` there, and hides it from pods.
    directory: Path
    #: PATH and working directory for `image: host`.
    host_path: str
    host_cwd: Path
    #: (glob, target) pairs from `--image`. The first match wins.
    image_map: tuple[tuple[str, str], ...] = ()
    fast_probes: bool = False
    #: Probes keep their periods, and a PID 1 that ignores its stop signal uses its whole grace period.
    strict: bool = False
    #: The host's DNS search domains, which pods get after the cluster's.
    host_searches: tuple[str, ...] = ()
    #: 0 for no limit.
    pod_max_pids: int = 0
    clock_faults: bool = False
    #: (glob, command) pairs from `--entrypoint`. The first match wins.
    entrypoints: tuple[tuple[str, str], ...] = ()
    #: How `host_path` and `host_cwd` differ from those of the cluster's last run, if they do.
    host_change: str = ""
