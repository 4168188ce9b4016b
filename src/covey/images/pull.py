"""Downloads an image from a registry into the cache."""

import asyncio
import os
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import aclosing

from covey.api.objects import Obj
from covey.images.cache import ImageRecord, Lease, fsync_file
from covey.images.errors import BadImage
from covey.images.manifests import MAX_INDEX_DEPTH, Descriptor, Manifest, parse_manifest
from covey.images.reference import Reference
from covey.images.registry import Repository
from covey.linux.threads import ThreadPool

PARALLEL_DOWNLOADS = 3
PROGRESS_SECONDS = 2.0
_POOL = ThreadPool("pull", PARALLEL_DOWNLOADS)


class _Progress:
    def __init__(self, blobs: Sequence[Descriptor], report: Callable[[str], None]) -> None:
        self._total, self._report = sum(blob.size for blob in blobs), report
        self._sizes: dict[Descriptor, int] = {}
        self._due = 0.0

    def note(self, blob: Descriptor, size: int) -> None:
        self._sizes[blob] = size
        if (now := time.monotonic()) >= self._due:
            self._due = now + PROGRESS_SECONDS
            self._report(f"{sum(self._sizes.values()) / 1e6:.1f} of {self._total / 1e6:.1f} MB")


class Puller:
    def __init__(self, lease: Lease, offline: bool) -> None:
        self._lease, self._cache, self._offline = lease, lease.cache, offline
        self._slots = asyncio.Semaphore(PARALLEL_DOWNLOADS)
        self._downloading: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def pull(
        self,
        reference: Reference,
        cached: ImageRecord | None,
        secrets: Sequence[Obj],
        report: Callable[[str], None],
    ) -> ImageRecord:
        async with aclosing(Repository(reference, secrets, self._offline)) as repository:
            if cached and await repository.current_digest() == cached.digest:
                return cached
            digest, manifest = await _resolve(repository, reference.version)
            self._lease.pin_blobs(manifest)
            await self._fetch(repository, manifest.config, _Progress((), lambda _: None))
            self._cache.config(manifest)  # refuse an unusable image before its layers are fetched
            missing = [blob for blob in manifest.blobs if not self._cache.has(blob)]
            progress = _Progress(missing, report)
            try:
                async with asyncio.TaskGroup() as downloads:
                    for blob in missing:
                        downloads.create_task(self._fetch(repository, blob, progress))
            except ExceptionGroup as failures:
                raise failures.exceptions[0] from None
        record = ImageRecord(str(reference), digest, manifest, loaded=False, stored_at=time.time())
        await _POOL.run(self._lease.save, record)
        return record

    async def _fetch(self, repository: Repository, blob: Descriptor, progress: _Progress) -> None:
        async with self._downloading[blob.digest], self._slots:
            if not self._cache.has(blob):
                with self._lease.temp_file() as file:
                    await repository.download(blob, file, lambda size: progress.note(blob, size))
                    await _POOL.run(fsync_file, file)
                    os.replace(file.name, self._cache.blob(blob))


async def _resolve(repository: Repository, version: str) -> tuple[str, Manifest]:
    digest, data = await repository.manifest(version)
    for _ in range(MAX_INDEX_DEPTH):
        found = parse_manifest(data)
        if isinstance(found, Manifest):
            return digest, found
        _, data = await repository.manifest(found.digest)
    raise BadImage(f"indexes are nested more than {MAX_INDEX_DEPTH} deep")
