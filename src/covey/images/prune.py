"""Removes from the cache what no running cluster uses, for `covey image prune`."""

from contextlib import closing, suppress

from covey.images.cache import ImageCache, ImageRecord, Lease, blob_name, layer_name
from covey.images.errors import BadImage
from covey.images.manifests import chain_ids


def in_use(record: ImageRecord, pinned: set[str]) -> bool:
    return blob_name(record.manifest.config.digest) in pinned


def prune(cache: ImageCache, *, loaded_too: bool) -> list[ImageRecord]:
    """Removes unused images, then every blob and layer that nothing needs. Returns the removed images."""
    with closing(Lease(cache)) as lease, cache.locked(exclusive=True):
        pinned, records = cache.pinned(), cache.records()
        kept = [r for r in records if in_use(r, pinned) or (r.loaded and not loaded_too)]
        needed = pinned.union(*(_referenced_names(cache, record) for record in kept))
        unused = [path for path in cache.names.iterdir() if path.name not in needed]
        unused += [path for path in cache.blobs.iterdir() if path.name not in needed]
        unused += [path for path in cache.layers.iterdir() if path.name.partition("-")[0] not in needed]
        # Renaming is quick and leaves nothing half there; the slow removal follows, outside the lock.
        for path in unused:
            lease.discard(path)
    return [record for record in records if record not in kept]


def _referenced_names(cache: ImageCache, record: ImageRecord) -> set[str]:
    names = {cache.record_path(record.name).name, *(blob_name(b.digest) for b in record.manifest.blobs)}
    with suppress(FileNotFoundError, BadImage):
        names.update(map(layer_name, chain_ids(cache.config(record.manifest).diff_ids)))
    return names
