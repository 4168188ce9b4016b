"""Loads and unpacks a 200 MB image, beside `tar -x` of its layers."""

import os
import sys
import tarfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.clusters import COVEY, run
from bench.image import docker_archive
from bench.results import Check
from covey.images.cache import ImageCache, Lease
from covey.images.snapshotter import Snapshotter

MEGABYTES, LAYERS = 200, 4
_SAMPLES = 5
_LARGEST_FILE = 20e6


async def load_and_unpack() -> list[Check]:
    return [await _check("gzip", compress=True), await _check("uncompressed", compress=False)]


async def _check(kind: str, *, compress: bool) -> Check:
    with TemporaryDirectory(prefix="bench-") as name:
        scratch, files = Path(name), _real_files()
        layers = [scratch / f"layer-{number}.tar" for number in range(LAYERS)]
        count = sum(_fill(layer, files) for layer in layers)
        archive = docker_archive(scratch, "large:1", layers, compress=compress)
        with_tar, with_covey = [], []
        for turn in range(_SAMPLES):
            with_tar.append(_tar_seconds(layers, scratch / f"tar-{turn}"))
            with_covey.append(await _covey_seconds(archive, scratch / f"cache-{turn}"))
    work = f"`tar -x` of {MEGABYTES} MB ({count:,} files) in {kind} layers, then loading and unpacking them"
    return Check.growth(work, "s", with_tar, with_covey, 1.5)


def _real_files() -> Iterator[Path]:
    """Programs, libraries and source code, as an image holds."""
    for root in (sys.prefix, "/usr"):
        for parent, directories, names in os.walk(root):
            directories.sort()
            for path in (Path(parent, name) for name in sorted(names)):
                if path.is_file() and not path.is_symlink() and path.stat().st_size < _LARGEST_FILE:
                    yield path


def _fill(layer: Path, files: Iterator[Path]) -> int:
    with tarfile.open(layer, "w", format=tarfile.GNU_FORMAT) as archive:
        while archive.offset < MEGABYTES * 1e6 / LAYERS:
            archive.add(next(files))
        return len(archive.getmembers())


def _tar_seconds(layers: list[Path], target: Path) -> float:
    target.mkdir()
    os.sync()
    began = time.monotonic()
    for layer in layers:
        run("tar", "-C", str(target), "-xf", str(layer))
    return time.monotonic() - began


async def _covey_seconds(archive: str, directory: Path) -> float:
    os.sync()  # or covey's own syncs would pay for tar's writes
    began, cache = time.monotonic(), ImageCache(directory)
    run(COVEY, "image", "load", archive, env={**os.environ, "COVEY_CACHE": str(directory)})
    (record,) = cache.records()
    with closing(Lease(cache)) as lease:
        await Snapshotter(lease).ensure(record.manifest, cache.config(record.manifest), lambda _: None)
    return time.monotonic() - began
