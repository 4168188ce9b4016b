"""Unpacks a cached image's layers on first use, like containerd's overlayfs snapshotter."""

import asyncio
import errno
import hashlib
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from covey.images.cache import Lease, layer_name
from covey.images.errors import BadImage
from covey.images.manifests import Descriptor, ImageConfig, Manifest, chain_ids
from covey.images.unpack import FileOwners, unpack
from covey.linux.namespaces import remove_tree
from covey.linux.syscalls import sync_filesystem
from covey.linux.threads import ThreadPool

#: A layer's files are in a subdirectory: an image may give its root to another uid, which blocks a rename.
_FILES = "fs"
_SYNC_SECONDS = 0.05
_POOL = ThreadPool("unpack", 4)


class Snapshotter:
    def __init__(self, lease: Lease) -> None:
        self._lease, self._cache = lease, lease.cache
        self._owners = FileOwners.current()
        self._unpacking: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def ensure(
        self, manifest: Manifest, config: ImageConfig, report: Callable[[str], None]
    ) -> list[Path]:
        """Returns the layers' directories, lowest first, unpacking any that are missing.

        They are named by ChainID, because what a layer unpacks to depends on the layers below it.
        """
        names = [layer_name(chain_id) for chain_id in chain_ids(config.diff_ids)]
        self._lease.pin(names)
        ready: list[Path] = []
        for name, blob, diff_id in zip(names, manifest.layers, config.diff_ids, strict=True):
            snapshot = self._cache.layers / f"{name}-{self._owners.label}"
            async with self._unpacking[name]:
                if not snapshot.exists():
                    report(f"layer {len(ready) + 1} of {len(names)}")
                    stop = threading.Event()
                    try:
                        # Not `run`: a cancelled caller must go on to set `stop`.
                        job = _POOL.submit(self._unpack_layer, snapshot, blob, diff_id, tuple(ready), stop)
                        await asyncio.wrap_future(job)
                    finally:
                        stop.set()
            ready.append(snapshot / _FILES)
        return ready

    def _unpack_layer(
        self, snapshot: Path, blob: Descriptor, diff_id: str, lower: Sequence[Path], stop: threading.Event
    ) -> None:
        staging, archive = self._lease.temp_path(), self._cache.blob(blob)
        staging.mkdir()
        try:
            with _syncing_meanwhile(staging):
                unpack(archive, diff_id, staging / _FILES, lower, self._owners, stop)
            sync_filesystem(staging)  # or a power cut could leave a layer of empty files
            os.rename(staging, snapshot)
        except OSError as error:
            if error.errno not in (errno.EEXIST, errno.ENOTEMPTY) or not snapshot.exists():
                raise  # in the other case, another cluster unpacked the layer first
        except BadImage:
            if not stop.is_set() and not _is_intact(archive, blob):
                archive.unlink(missing_ok=True)
                raise BadImage(
                    f"the cached copy of {blob.digest} was damaged, and has been dropped"
                ) from None
            raise
        finally:
            remove_tree(staging)


@contextmanager
def _syncing_meanwhile(directory: Path) -> Iterator[None]:
    """Lets the disk work while a layer is unpacked, so that the last sync has little left to do."""

    def sync_until_done() -> None:
        while not done.wait(_SYNC_SECONDS):
            sync_filesystem(directory)

    done = threading.Event()
    with ThreadPoolExecutor(1, "unpack-sync") as thread:
        syncing = thread.submit(sync_until_done)
        try:
            yield
        finally:
            done.set()
        syncing.result()  # a failed write is reported only once


def _is_intact(archive: Path, blob: Descriptor) -> bool:
    algorithm, _, expected = blob.digest.partition(":")
    with open(archive, "rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest() == expected
