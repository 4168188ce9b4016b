"""The unpacked layers of a cached image, made when a cluster first needs them."""

import asyncio
import errno
import hashlib
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from covey.images.cache import Lease, layer_name
from covey.images.errors import BadImage
from covey.images.manifests import Blob, Config, Manifest, chain_ids
from covey.images.unpack import Owners, unpack
from covey.linux.namespaces import remove_tree
from covey.linux.syscalls import sync_filesystem

#: A layer's files are one level down, because only their owner could move a root that an image gave away.
_FILES = "fs"


class Layers:
    def __init__(self, lease: Lease) -> None:
        self._lease, self._cache = lease, lease.cache
        self._owners = Owners.current()
        self._unpacking: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def ensure(self, manifest: Manifest, config: Config, report: Callable[[str], None]) -> list[Path]:
        """Layers are named by chain, since what one unpacks to depends on those below it."""
        names = [layer_name(chain_id) for chain_id in chain_ids(config.diff_ids)]
        self._lease.pin(names)
        ready: list[Path] = []
        for name, blob, diff_id in zip(names, manifest.layers, config.diff_ids, strict=True):
            home = self._cache.layers / f"{name}-{self._owners.label}"
            async with self._unpacking[name]:
                if not home.exists():
                    report(f"layer {len(ready) + 1} of {len(names)}")
                    stop = threading.Event()
                    try:
                        await asyncio.to_thread(self._make, home, blob, diff_id, tuple(ready), stop)
                    finally:
                        stop.set()
            ready.append(home / _FILES)
        return ready

    def _make(
        self, home: Path, blob: Blob, diff_id: str, lower: Sequence[Path], stop: threading.Event
    ) -> None:
        draft, archive = self._lease.scratch(), self._cache.blob(blob)
        draft.mkdir()
        try:
            unpack(archive, diff_id, draft / _FILES, lower, self._owners, stop)
            sync_filesystem(draft)  # or a power cut could leave a layer of empty files
            os.rename(draft, home)
        except OSError as error:
            if error.errno not in (errno.EEXIST, errno.ENOTEMPTY) or not home.exists():
                raise  # otherwise another cluster was quicker
        except BadImage:
            if not stop.is_set() and not _is_intact(archive, blob):
                archive.unlink(missing_ok=True)
                raise BadImage(
                    f"the cached copy of {blob.digest} was damaged, and has been dropped"
                ) from None
            raise
        finally:
            remove_tree(draft)


def _is_intact(archive: Path, blob: Blob) -> bool:
    algorithm, _, expected = blob.digest.partition(":")
    with open(archive, "rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest() == expected
