"""Removes the directories of reclaimed volumes and deleted pods, and no others.

The commit that removes such an object from the store also adds a *deletion record*. The record stays until
the directory is gone, so a removal that is cut short goes on at the next start. A directory with neither an
object nor a record is unowned: the store may be an older copy, so it is kept and reported.
"""

import asyncio
import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Protocol, runtime_checkable

from covey.api.errors import ApiError
from covey.api.objects import Obj, key_of, name_of, namespace_of, uid_of
from covey.api.resources import PODS, PVCS, PVS, Resource
from covey.api.selectors import EVERYTHING
from covey.api.verbs import EventType
from covey.api.volumes import directory_identity, is_reclaimed
from covey.embedded.claim_migration import migrate_claims
from covey.embedded.directory import ClusterDirectory
from covey.kubelet.directories import KubeletDirectories
from covey.linux.namespaces import remove_tree
from covey.linux.threads import ThreadPool
from covey.store.changes import WatchEvent
from covey.store.store import Store

log = logging.getLogger(__name__)

#: The records' resource id in the store. The API does not serve it.
_RECORDS = "covey/deletions"
#: The kinds that name a directory. Each function may read only an object's namespace, name and UID.
_DIRECTORY_OF: dict[Resource, Callable[[KubeletDirectories, Obj], Path]] = {
    PVCS: KubeletDirectories.pvc_dir,
    PODS: lambda dirs, pod: dirs.pod_dir(uid_of(pod)),
}
_RESOURCES = {resource.id: resource for resource in _DIRECTORY_OF}
_POOL = ThreadPool("reclaim", 2)


@runtime_checkable
class DataUser(Protocol):
    """A component that may still be using the directory of a deleted object."""

    async def wait_until_unused(self, resource: Resource, deleted: Obj) -> None: ...


class DataReclaimer:
    def __init__(self, store: Store, directory: ClusterDirectory, *, simulate: bool) -> None:
        """Create this before anything can delete an object."""
        self._store, self._directory, self._simulate = store, directory, simulate
        self._dirs = KubeletDirectories(directory.path)
        self._found_at_start = set(self._dirs.data_dirs())
        self._committed: asyncio.Queue[Obj] = asyncio.Queue()
        migrate_claims(store, self._dirs, self._found_at_start)
        store.after_remove[PODS.id] = partial(self._add_record, PODS)
        store.after_remove[PVS.id] = self._on_volume_removed

    def report_unowned(self) -> None:
        """List the unowned directories in the file that `up` and `status` read."""
        owned = {self._path(record) for record in self._store.latest_in(_RECORDS, EVERYTHING)}
        owned.update(self._dirs.pod_dir(uid_of(pod)) for pod in self._store.latest_in(PODS.id, EVERYTHING))
        identities = map(directory_identity, self._store.latest_in(PVS.id, EVERYTHING))
        owned.update(map(self._dirs.pvc_dir, filter(None, identities)))
        if unowned := sorted(self._found_at_start - owned):
            lines = "".join(f"{path.relative_to(self._dirs.directory)}\n" for path in unowned)
            self._directory.write_atomically(self._directory.unowned_list, lines)
            log.warning("%s", self._directory.unowned_data_warning())
        else:
            self._directory.unowned_list.unlink(missing_ok=True)

    async def run(self, components: Iterable[object]) -> None:
        users = [each for each in components if isinstance(each, DataUser)]
        records = self._store.caches[_RECORDS]
        for record in records.select(EVERYTHING):
            self._committed.put_nowait(record)
        with records.watching(EVERYTHING, self):
            async with asyncio.TaskGroup() as group:
                while True:
                    group.create_task(self._reclaim(await self._committed.get(), users))

    def deliver(self, event: WatchEvent) -> None:
        if event.kind is EventType.ADDED:
            self._committed.put_nowait(event.obj)

    def end(self) -> None:
        pass

    def _on_volume_removed(self, volume: Obj) -> None:
        """The record names the claim that the volume was provisioned for, as the directory does."""
        if is_reclaimed(volume) and (claim := directory_identity(volume)):
            self._add_record(PVCS, claim)

    def _add_record(self, resource: Resource, obj: Obj) -> None:
        identity = {"namespace": namespace_of(obj), "name": name_of(obj), "uid": uid_of(obj)}
        record = {"metadata": {"name": uid_of(obj)}, "resource": resource.id, "of": {"metadata": identity}}
        # A simulation makes no directories, but it may resume a cluster that did.
        if not self._simulate or (self._found_at_start and self._path(record) in self._found_at_start):
            self._store.put(_RECORDS, record)

    def _path(self, record: Obj) -> Path:
        return _DIRECTORY_OF[_RESOURCES[record["resource"]]](self._dirs, record["of"])

    async def _reclaim(self, record: Obj, users: Iterable[DataUser]) -> None:
        for user in users:
            await user.wait_until_unused(_RESOURCES[record["resource"]], record["of"])
        try:
            await _POOL.run(remove_tree, self._path(record))
        except OSError as error:
            log.warning("the next start will try again: %s", error)
            return
        with suppress(ApiError):  # a record that stays is dropped at the next start
            self._store.remove(_RECORDS, key_of(record))
