"""What the node agent needs to know about the `covey up` that started it."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, slots=True)
class KubeletConfig:
    #: The cluster's directory. The agent keeps `pods/` and `claims/` there, and hides all of it from pods.
    directory: Path
    #: PATH and working directory for `image: host`.
    host_path: str
    host_cwd: Path
    #: (glob, target) pairs from `--image`; the first match wins.
    image_map: tuple[tuple[str, str], ...] = ()
    fast_probes: bool = False
