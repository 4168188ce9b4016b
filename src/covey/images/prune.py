"""Removes from the cache what no running cluster uses, for `covey image prune`."""

import secrets
from contextlib import suppress

from covey.images.cache import ImageCache, ImageRecord, blob_name, layer_name
from covey.images.errors import BadImage
from covey.images.manifests import chain_ids
from covey.linux.namespaces import remove_tree


def in_use(record: ImageRecord, pinned: set[str]) -> bool:
    return blob_name(record.manifest.config.digest) in pinned


def prune(cache: ImageCache, *, loaded_too: bool) -> list[ImageRecord]:
    """Removes unused images, then every blob and layer that nothing needs. Returns the removed images.

    It creates nothing, not even a lease, so that it works on a full disk.
    """
    with cache.locked(exclusive=True):
        pinned, records = cache.pinned(), cache.records()
        damaged = set(cache.names.iterdir()) - {cache.record_path(record.name) for record in records}
        if damaged and not loaded_too:
            raise BadImage(
                f"{min(damaged)} is damaged, and may name a loaded image, which cannot be pulled again: "
                "load that image again, or remove the file, or pass --all"
            )
        kept = [r for r in records if in_use(r, pinned) or (r.loaded and not loaded_too)]
        needed = pinned.union(*(_referenced_names(cache, record) for record in kept))
        for path in (*cache.names.iterdir(), *cache.blobs.iterdir()):  # names first: none may lack its blobs
            if path.name not in needed:
                remove_tree(path)
        # Renaming is quick and leaves nothing half there; the slow removal follows, outside the lock.
        for path in list(cache.layers.iterdir()):
            if path.name.partition("-")[0] not in needed:
                path.rename(cache.leases / secrets.token_hex(8))
        abandoned = cache.abandoned_leases()
    for path in abandoned:
        remove_tree(path)
    return [record for record in records if record not in kept]


def _referenced_names(cache: ImageCache, record: ImageRecord) -> set[str]:
    names = {cache.record_path(record.name).name, *(blob_name(b.digest) for b in record.manifest.blobs)}
    with suppress(FileNotFoundError, BadImage):
        names.update(map(layer_name, chain_ids(cache.config(record.manifest).diff_ids)))
    return names
