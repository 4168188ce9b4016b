"""Images for the node agent. Cheap to import: a cluster that runs no image pays for none of this."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from covey.api.objects import Obj


@dataclass(frozen=True, slots=True)
class Image:
    #: As a container's `imageID`: `repository@sha256:...`.
    id: str
    #: Lowest first, never empty and never repeated: lowerdirs for an overlay with `userxattr`.
    layers: tuple[Path, ...]
    entrypoint: tuple[str, ...] = ()
    cmd: tuple[str, ...] = ()
    #: `NAME=value`
    env: tuple[str, ...] = ()
    user: str = ""
    working_dir: str = ""
    stop_signal: str = ""


def default_cache() -> Path:
    if chosen := os.environ.get("COVEY_CACHE"):
        return Path(chosen).absolute()
    base = Path(os.environ.get("XDG_CACHE_HOME", ""))
    return (base if base.is_absolute() else Path.home() / ".cache") / "covey"


class ImageStore:
    def __init__(self, cache: Path, offline: bool) -> None:
        self._directory = cache
        self._offline = offline

    async def ensure(
        self,
        reference: str,
        pull_policy: str,
        pull_secrets: Sequence[Obj],
        on_progress: Callable[[str], None],
    ) -> Image:
        """The image, pulled if the policy says so. `pull_secrets` are Secret objects."""
        raise NotImplementedError
