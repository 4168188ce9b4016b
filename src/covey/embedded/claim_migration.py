"""Gives each claim from before PersistentVolumes a volume that points at its directory. No file is moved."""

import time
import uuid
from collections.abc import Container
from dataclasses import replace
from pathlib import Path

from covey.api.objects import Key, Obj, annotations_of, dig, format_time, key_of, name_of, with_metadata
from covey.api.resources import PVCS, PVS, STORAGE_CLASSES
from covey.api.selectors import EVERYTHING
from covey.api.volume_binding import class_of, provisioned_volume
from covey.api.volumes import (
    ACTUAL_VOLUME,
    BIND_COMPLETED,
    class_name_of,
    is_bound,
    is_volume_of,
    volume_name_of,
)
from covey.kubelet.directories import KubeletDirectories
from covey.store.store import Store


def migrate_claims(store: Store, dirs: KubeletDirectories, on_disk: Container[Path]) -> None:
    """Call it before any controller runs. It stages all of its writes in one commit."""
    classes = store.latest_in(STORAGE_CLASSES.id, EVERYTHING)
    for claim in store.latest_in(PVCS.id, EVERYTHING):
        if not _is_old(claim, store, has_directory=dirs.pvc_dir(claim) in on_disk):
            continue
        storage_class = replace(class_of(claim, classes), name=class_name_of(claim))
        volume = provisioned_volume(claim, storage_class, [])
        if store.latest(PVS.id, key_of(volume)) is None:
            made = with_metadata(volume, uid=str(uuid.uuid4()), creationTimestamp=format_time(time.time()))
            store.put(PVS.id, {**made, "status": {"phase": "Bound"}})
        spec = {**claim["spec"], "volumeName": claim["spec"].get("volumeName") or name_of(volume)}
        annotations = {**annotations_of(claim), BIND_COMPLETED: "yes"}
        if spec["volumeName"] != name_of(volume):
            annotations[ACTUAL_VOLUME] = name_of(volume)
        store.put(PVCS.id, {**with_metadata(claim, annotations=annotations), "spec": spec})


def _is_old(claim: Obj, store: Store, *, has_directory: bool) -> bool:
    """Annotations prove nothing, since a claim may have been copied from Kubernetes with them."""
    volume = store.latest(PVS.id, Key("", volume_name_of(claim)))
    if is_bound(claim) and volume and is_volume_of(volume, claim):
        return False
    phase = dig(claim, "status", "phase")
    return phase == "Bound" or (has_directory and phase != "Lost")
