"""Records what an apply writes, so that it can be undone, and says what could not be."""

import asyncio
import re
from collections.abc import Awaitable, Collection, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from covey.api.errors import ApiError, CoveyError, NotFound, Unavailable
from covey.api.kinds.disaggregatedset.roles import revision_of
from covey.api.objects import Key, Obj, dig, is_same, key_of, uid_of, with_metadata
from covey.api.resources import CRDS, DISAGGREGATED_SETS, NAMESPACES, PVCS, Resource
from covey.api.verbs import PatchType
from covey.client.interface import Client
from covey.ops.cluster_reader import watch_cluster

_DELETION_SECONDS = 30


class Applied(NamedTuple):
    """One applied object, before and after. It prints as a line of `kubectl apply`."""

    resource: Resource
    before: Obj | None
    after: Obj

    @property
    def changed(self) -> bool:
        return self.before is None or not is_same(
            _without_volatile_fields(self.before), _without_volatile_fields(self.after)
        )

    def __str__(self) -> str:
        outcome = "created" if self.before is None else "configured" if self.changed else "unchanged"
        return f"{self.resource.singular}/{self.after['metadata']['name']} {outcome}"


class Journal:
    def __init__(self, client: Client) -> None:
        self._client = client
        #: The writes of a batch do not depend on one another. Those that are undone leave it.
        self._batches: list[dict[tuple[Resource, Key], Applied]] = []
        #: The writes that were sent and got no answer.
        self.in_doubt: set[tuple[Resource, Key]] = set()
        self._older_claims: list[Key] = []
        self._problems: dict[str, None] = {}

    @property
    def applied(self) -> list[Applied]:
        return [applied for batch in self._batches for applied in batch.values()]

    async def note_claims(self, workloads: Sequence[Obj]) -> None:
        """Call this before writing workloads. Undoing them must not cost a claim that is already there."""
        if any(
            dig(settings, "volumeClaimTemplates") for each in workloads for settings in _claim_settings(each)
        ):
            self._older_claims = [key_of(claim) for claim in (await self._client.list(PVCS)).items]

    def begin_batch(self) -> None:
        self._batches.append({})

    async def record(self, resource: Resource, key: Key, before: Obj | None, write: Awaitable[Obj]) -> None:
        self.in_doubt.add((resource, key))
        try:
            self._batches[-1][resource, key] = Applied(resource, before, await write)
        except ApiError as error:
            if not isinstance(error, Unavailable):
                self.in_doubt.remove((resource, key))
            raise
        self.in_doubt.remove((resource, key))

    async def undo(self) -> None:
        """Undo all that can be undone, the latest first."""
        for batch in reversed(self._batches):
            await asyncio.gather(*(self._undo_one(batch, applied) for applied in list(batch.values())))

    def outcome(self) -> str:
        stayed = [str(applied) for applied in self.applied if applied.changed]
        stayed += sorted(f"{resource.singular}/{key.name} perhaps" for resource, key in self.in_doubt)
        if not stayed:
            return "Nothing was applied."
        why = [f"Cannot undo: {problem}" for problem in self._problems]
        heading = "These changes stayed. Apply again to finish the job:"
        return "\n".join([*why, heading, *(f"  {line}" for line in stayed)])

    async def _undo_one(self, batch: dict[tuple[Resource, Key], Applied], applied: Applied) -> None:
        resource, before, after = applied
        key = key_of(after)
        try:
            if claim := _claim_lost_by_undoing(applied, self._older_claims):
                raise CoveyError(f"the retention policy of {key.name} would delete the claim {claim.name}")
            with suppress(NotFound):
                if before is None:
                    await self._client.delete(resource, key, if_uid=uid_of(after), grace=0)
                else:  # with a patch, since an update would conflict with a status write
                    patch = [
                        {"op": "replace", "path": "", "value": with_metadata(before, resourceVersion="")}
                    ]
                    await self._client.patch(resource, key, patch, PatchType.JSON)
        except CoveyError as error:
            self._problems[str(error)] = None
            return
        del batch[resource, key]
        if before is None and resource.kind in (NAMESPACES.kind, CRDS.kind):
            await self._wait_until_deleted(resource, key)

    async def _wait_until_deleted(self, resource: Resource, key: Key) -> None:
        """Wait for a namespace or a CRD to disappear, so that a retry does not find it terminating."""
        with suppress(TimeoutError, CoveyError):
            async with asyncio.timeout(_DELETION_SECONDS), watch_cluster(self._client, [resource]) as watcher:
                await watcher.until(lambda state: state.get(resource, key) is None)


def _claim_settings(workload: Obj) -> list[Any]:
    """The parts of a workload that may hold claim templates and their retention policy."""
    roles = dig(workload, "spec", "roles") if workload.get("kind") == DISAGGREGATED_SETS.kind else None
    specs = (dig(each, "spec") for each in (roles if isinstance(roles, list) else [workload]))
    return [dig(spec, "leaderWorkerTemplate") or spec for spec in specs]


def _deletes_claims(workload: Obj, when: str) -> bool:
    policies = (dig(each, "persistentVolumeClaimRetentionPolicy", when) for each in _claim_settings(workload))
    return "Delete" in policies


def _claim_lost_by_undoing(applied: Applied, older_claims: Collection[Key]) -> Key | None:
    """A set adopts claims by name, so deleting it again, or shrinking it again, may take older ones along."""
    if applied.resource == DISAGGREGATED_SETS:
        return _claim_lost_with_revision(applied, older_claims)
    spec = (applied.before or applied.after).get("spec")
    if not _deletes_claims(
        applied.before or applied.after, "whenScaled" if applied.before else "whenDeleted"
    ):
        return None
    kept = (dig(spec, "replicas") or 0) if applied.before else 0
    if applied.before and (dig(applied.after, "spec", "replicas") or 0) <= kept:
        return None
    namespace, name = key_of(applied.after)
    for claim in older_claims:
        found = re.search(rf"-{re.escape(name)}-(\d+)(-\d+)?$", claim.name)
        if found and claim.namespace == namespace and int(found[1]) >= kept:
            return claim
    return None


def _claim_lost_with_revision(applied: Applied, older_claims: Collection[Key]) -> Key | None:
    """Undoing a DisaggregatedSet shrinks or deletes the LeaderWorkerSets of the revision that was applied."""
    if not any(_deletes_claims(applied.after, when) for when in ("whenScaled", "whenDeleted")):
        return None
    namespace, name = key_of(applied.after)
    pattern = re.compile(rf"-{re.escape(name)}-\d+-{revision_of(applied.after['spec'])}-")
    return next((c for c in older_claims if c.namespace == namespace and pattern.search(c.name)), None)


def _without_volatile_fields(obj: Obj) -> Obj:
    """Drop the fields that change without an apply, such as the status."""
    metadata = {k: v for k, v in obj["metadata"].items() if k not in ("resourceVersion", "managedFields")}
    return {**obj, "metadata": metadata, "status": None}
