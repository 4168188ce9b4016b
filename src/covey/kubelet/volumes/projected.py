"""Keeps one ConfigMap, Secret, downward API or projected volume up to date, off the event loop."""

import os
import stat
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from weakref import WeakValueDictionary

import orjson

from covey.api.objects import Obj, dig
from covey.api.resources import CONFIG_MAPS, SECRETS, Resource
from covey.kubelet.pod.inputs import PodInputs
from covey.kubelet.volumes.atomic_writer import MAX_FILES_REWRITTEN, write_payload
from covey.kubelet.volumes.files import FileProjection, projected_files
from covey.linux.threads import ThreadPool

#: A change that many pods mount must not hold up a pod that is starting.
_FIRST_WRITES = ThreadPool("new-volumes", 2)
_UPDATES = ThreadPool("volume-updates")
#: These are paced, and a small volume must not wait for them.
_LARGE_UPDATES = ThreadPool("large-volume-updates")

_Sources = dict[tuple[Resource, str], Obj | None]


class _Payload(dict[str, FileProjection]):
    """Unlike a dict, it can be referred to weakly."""


#: Pods that mount the same versions of the same objects share a payload, which is computed once.
_shared: WeakValueDictionary[bytes, _Payload] = WeakValueDictionary()


class ProjectedVolume:
    def __init__(
        self, volume: Obj, directory: Path, group: int | None, token_owner: int | None = None
    ) -> None:
        self._directory = directory
        self._volume, self._group, self._token_owner = volume, group, token_owner
        self._parts: list[Obj] = dig(volume, "projected", "sources", default=[volume])
        self._written: _Payload | None = None
        self._exists = False

    async def sync(self, inputs: PodInputs, token: Callable[[Obj], str]) -> None:
        sources = self._look_up_sources(inputs)
        key = self._sharing_key(sources)
        if key and self._written is not None and _shared.get(key) is self._written:
            return
        # Informers belong to the event loop, so the thread gets the objects themselves.
        snapshot = replace(inputs, lookup=lambda resource, name: sources[resource, name])
        updates = _LARGE_UPDATES if len(self._written or ()) > MAX_FILES_REWRITTEN else _UPDATES
        await (updates if self._exists else _FIRST_WRITES).run(self._write, snapshot, token, key)

    def _look_up_sources(self, inputs: PodInputs) -> _Sources:
        names = [
            (resource, part[field].get("secretName") or part[field].get("name", ""))
            for part in self._parts
            for field, resource in (("configMap", CONFIG_MAPS), ("secret", SECRETS))
            if field in part
        ]
        return {name: inputs.lookup(*name) for name in names}

    def _sharing_key(self, sources: _Sources) -> bytes | None:
        """None if the payload depends on the pod."""
        if any("downwardAPI" in part or "serviceAccountToken" in part for part in self._parts):
            return None
        fields = ("uid", "resourceVersion")
        versions = [dig(source, "metadata", field) for source in sources.values() for field in fields]
        return orjson.dumps([self._volume, versions])

    def _make_directory(self) -> None:
        """Upstream's is an emptyDir, on disk for a ConfigMap and in memory for the others."""
        self._directory.mkdir(parents=True, exist_ok=True)
        mode = 0o777 if "configMap" in self._volume else 0o1777
        if self._group is not None:
            os.chown(self._directory, -1, self._group)
            mode |= stat.S_ISGID  # so all that is made in it has the group
        self._directory.chmod(mode)

    def _write(self, inputs: PodInputs, token: Callable[[Obj], str], key: bytes | None) -> None:
        payload = _shared.get(key) if key else None
        if payload is None:
            payload = _Payload(projected_files(inputs, self._volume, token, self._token_owner))
            if key:
                payload = _shared.setdefault(key, payload)
        if not self._exists:
            self._make_directory()
        if payload != self._written:
            current, self._written = self._written, None  # after a failure, what is there is unknown
            write_payload(self._directory, payload, self._group, current)
        self._written, self._exists = payload, True
