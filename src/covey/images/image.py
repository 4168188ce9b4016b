"""An image that is ready to run."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Image:
    #: As a container's `imageID`: `repository@sha256:...`, or a bare digest if it came from `docker save`.
    id: str
    #: Lowest first, never empty and never repeated: lowerdirs for an overlay.
    layers: tuple[Path, ...]
    entrypoint: tuple[str, ...] = ()
    cmd: tuple[str, ...] = ()
    #: `NAME=value`
    env: tuple[str, ...] = ()
    user: str = ""
    working_dir: str = ""
    stop_signal: str = ""
    #: The paths that the image declares as volumes.
    volumes: tuple[str, ...] = ()
