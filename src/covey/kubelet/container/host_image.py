"""Implements `image: host`, which gives a container the host's files, read-only, as its root filesystem."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from covey.api.well_known import HOST_IMAGE
from covey.images.image import Image
from covey.linux.sandbox.rootfs import Bind, RootFs, host_files, is_under

_PRIVATE_DIRECTORIES = ("/tmp", "/run")


def host_image(search_path: str, entrypoint: tuple[str, ...] = ()) -> Image:
    # The user's HOME is read-only here, and its ~/.kube/config would override the pod's ServiceAccount.
    variables = (f"PATH={search_path}", "HOME=/tmp")
    return Image(HOST_IMAGE, layers=(), entrypoint=entrypoint, env=variables)


def host_root(cwd: Path, search_path: str, hidden: Path) -> RootFs:
    """Returns the host's root with an empty /tmp and /run.

    The working directory and whatever PATH needs stay visible even if they are under those two.
    """
    root = RootFs(host_files("/"))
    root.mount_kernel_filesystems()
    for directory in _PRIVATE_DIRECTORIES:
        root.mount(directory, Bind(None))
    for path in sorted(set(_host_paths_to_mount(cwd, search_path))):
        source = os.path.realpath(path)
        if os.path.exists(source) and not is_under(source, str(hidden)) and root.locate(path) is None:
            root.mount(path, host_files(source))
    return root


def _host_paths_to_mount(cwd: Path, search_path: str) -> Iterator[str]:
    for path in _needed_private_paths(cwd, search_path):
        if path in _PRIVATE_DIRECTORIES:
            with os.scandir(path) as entries:
                yield from (entry.path for entry in entries if entry.is_file() or entry.is_dir())
        else:
            yield path


@cache
def _needed_private_paths(cwd: Path, search_path: str) -> list[str]:
    needed = [str(cwd), *_python_environment_dirs(Path(sys.prefix, "bin"))]
    for entry in filter(os.path.isabs, search_path.split(":")):
        needed += [entry, *_python_environment_dirs(Path(entry))]
    paths = {spelling(path) for path in needed for spelling in (os.path.normpath, os.path.realpath)}
    return [path for path in paths if any(is_under(path, directory) for directory in _PRIVATE_DIRECTORIES)]


def _python_environment_dirs(programs: Path) -> Iterator[str]:
    """Yields the virtualenv or conda environment that holds `programs`, and a virtualenv's base Python."""
    prefix = programs.parent
    if os.path.isdir(prefix / "conda-meta"):
        yield str(prefix)
    with suppress(OSError, UnicodeError):
        settings = (prefix / "pyvenv.cfg").read_text()
        yield str(prefix)
        for name, _, value in (line.partition("=") for line in settings.splitlines()):
            if name.strip() == "home":
                yield os.path.dirname(value.strip())
