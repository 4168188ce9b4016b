"""The description of an unpacked image, from which the kubelet starts a container."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Image:
    #: The container's `imageID`: `repository@sha256:...`, or a bare digest if it came from `docker save`.
    id: str
    #: The overlay's lower directories, lowest first and without repeats. Only `image: host` has none.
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
