"""Applies manifests with server-side apply, and rolls back if any of them fails."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from covey.api.errors import ApiError, CoveyError, NotFound, Unavailable
from covey.api.manifest.parse import Document
from covey.api.objects import Key, Obj, dig, is_same, key_of, uid_of, with_metadata
from covey.api.resources import CRDS, HPAS_V1, NAMESPACES, Resource
from covey.api.verbs import FieldValidation, PatchType, Warn, WriteOptions
from covey.client.interface import Client
from covey.ops.cluster_reader import watch_cluster
from covey.ops.lookup import STATIC_RESOURCES, suggest_names
from covey.ops.readiness import WORKLOADS

_WRITE = WriteOptions(field_manager="covey", force=True, validation=FieldValidation.STRICT)
_FIRST_KINDS = (NAMESPACES.kind, CRDS.kind)  # other objects fail even a dry run until these exist
_CONCURRENT_WRITES = 32
#: Metadata that `kubectl get -o yaml` prints, and that is valid only in the cluster that it came from.
_SERVER_FIELDS = ("uid", "resourceVersion", "generation", "creationTimestamp", "selfLink", "managedFields")


class Applied(NamedTuple):
    """One applied object, before and after. It prints as a line of `kubectl apply`."""

    resource: Resource
    before: Obj | None
    after: Obj

    def __str__(self) -> str:
        changed = self.before is None or not is_same(
            _without_volatile_fields(self.before), _without_volatile_fields(self.after)
        )
        outcome = "created" if self.before is None else "configured" if changed else "unchanged"
        return f"{self.resource.singular}/{self.after['metadata']['name']} {outcome}"


@dataclass(frozen=True, slots=True)
class _Item:
    resource: Resource
    key: Key
    obj: Obj
    where: str


async def apply(client: Client, documents: Sequence[Document], namespace: str, warn: Warn) -> list[Applied]:
    """Dry-run the documents before writing them, and roll back the writes if one still fails."""
    applier = _Applier(client, warn)
    try:
        for first in (True, False):
            stage = [d for d in documents if (d.obj.get("kind") in _FIRST_KINDS) == first]
            items = await _resolve_items(client, stage, namespace)
            await applier.write_all(items, dry_run=True)
            # Workloads go last, so that their first pods find their Services and ConfigMaps.
            await applier.write_all([item for item in items if item.resource not in WORKLOADS])
            await applier.write_all([item for item in items if item.resource in WORKLOADS])
    except Unavailable:
        raise
    except CoveyError as error:
        await applier.roll_back()
        raise CoveyError(f"{error}\nNothing was applied.") from None
    return applier.applied


class _Applier:
    def __init__(self, client: Client, warn: Warn) -> None:
        self.applied: list[Applied] = []
        self._client = client
        self._warn = warn

    async def write_all(self, items: Sequence[_Item], *, dry_run: bool = False) -> None:
        problems: dict[str, list[str]] = {}  # by message, so that a shared cause is reported once
        for start in range(0, len(items), _CONCURRENT_WRITES):
            batch = items[start : start + _CONCURRENT_WRITES]
            writes = map(self._dry_run if dry_run else self._write, batch)
            for item, result in zip(
                batch, await asyncio.gather(*writes, return_exceptions=True), strict=True
            ):
                if isinstance(result, Applied):
                    self.applied.append(result)
                elif isinstance(result, ApiError) and not isinstance(result, Unavailable):
                    problems.setdefault(_error_message(result), []).append(item.where)
                elif isinstance(result, BaseException):
                    raise result
        if problems:
            raise CoveyError(
                "\n".join(f"{_join_locations(locations)}: {cause}" for cause, locations in problems.items())
            )

    async def roll_back(self) -> None:
        for resource, before, after in reversed(self.applied):
            key = key_of(after)
            if before is None:
                await self._client.delete(resource, key, if_uid=uid_of(after), grace=0)
                await _wait_until_deleted(self._client, resource, key)
            else:
                await self._restore(resource, before)

    async def _restore(self, resource: Resource, before: Obj) -> None:
        """Put an object back with a patch, since an update would conflict with a status write."""
        replace_all = [{"op": "replace", "path": "", "value": with_metadata(before, resourceVersion="")}]
        await self._client.patch(resource, key_of(before), replace_all, PatchType.JSON)

    async def _dry_run(self, item: _Item) -> None:
        await self._patch(item, replace(_WRITE, dry_run=True))

    async def _write(self, item: _Item) -> Applied:
        try:
            before = await self._client.get(item.resource, item.key)
        except NotFound:
            before = None
        options = replace(_WRITE, on_warning=lambda text: self._warn(f"{item.where}: {text}"))
        return Applied(item.resource, before, await self._patch(item, options))

    async def _patch(self, item: _Item, options: WriteOptions) -> Obj:
        return await self._client.patch(item.resource, item.key, item.obj, PatchType.APPLY, options=options)


def _error_message(error: ApiError) -> str:
    """Reword server-side apply's schema error as one about an unknown field."""
    text = str(error).removeprefix("failed to create typed patch object: .")
    return text.replace("field not declared in schema", "unknown field")


def _join_locations(locations: Sequence[str]) -> str:
    return "; ".join(locations[:3]) + (f" and {len(locations) - 3} more" if len(locations) > 3 else "")


async def _wait_until_deleted(client: Client, resource: Resource, key: Key) -> None:
    """Wait for a namespace or a CRD to disappear, so that a retry does not find it terminating."""
    if resource.kind in _FIRST_KINDS:
        async with asyncio.timeout(30), watch_cluster(client, [resource]) as watcher:
            await watcher.until(lambda state: state.get(resource, key) is None)


async def _resolve_items(client: Client, documents: Sequence[Document], namespace: str) -> list[_Item]:
    """Find each document's resource and key. If several name one object, the last wins, as with kubectl."""
    known = {(resource.api_version, resource.kind): resource for resource in (*STATIC_RESOURCES, HPAS_V1)}
    if any(_type_of(document) not in known for document in documents):
        known |= {(resource.api_version, resource.kind): resource for resource in await client.resources()}
    items, problems = {}, []
    for document in documents:
        try:
            item = _item(document, known, namespace)
            items[item.resource.id, item.key] = item
        except CoveyError as error:
            problems.append(f"{document.where}: {error}")
    if problems:
        raise CoveyError("\n".join(problems))
    return list(items.values())


def _type_of(document: Document) -> tuple[str, str]:
    return str(document.obj.get("apiVersion", "")), str(document.obj.get("kind", ""))


def _item(document: Document, known: dict[tuple[str, str], Resource], namespace: str) -> _Item:
    resource = _resource(*_type_of(document), known)
    name = dig(document.obj, "metadata", "name")
    namespace = (dig(document.obj, "metadata", "namespace") or namespace) if resource.namespaced else ""
    for field, value in (("name", name), ("namespace", namespace)):
        if not isinstance(value, str):
            raise CoveyError(f"metadata.{field}: must be a string; put {value!r} in quotes")
        if "/" in value or value in (".", ".."):
            raise CoveyError(
                f"metadata.{field}: Invalid value: {value!r}: may not be '.' or '..', or contain '/'"
            )
    metadata = {k: v for k, v in document.obj["metadata"].items() if k not in ("namespace", *_SERVER_FIELDS)}
    metadata |= {"namespace": namespace} if namespace else {}
    return _Item(resource, Key(namespace, name), {**document.obj, "metadata": metadata}, document.where)


def _resource(api_version: str, kind: str, known: dict[tuple[str, str], Resource]) -> Resource:
    if exact := known.get((api_version, kind)):
        return exact
    group, _, version = api_version.rpartition("/")
    same_kind = [resource for resource in known.values() if resource.kind == kind]
    for resource in same_kind:
        if resource.group == group and resource not in STATIC_RESOURCES:  # a CRD may serve several versions
            return replace(resource, version=version)
    if same_kind:
        raise CoveyError(f"apiVersion: a {kind} is {same_kind[0].api_version}, not {api_version!r}")
    hint = suggest_names(kind, (resource.kind for resource in known.values()))
    hint = hint if hint.endswith("?") else ""
    raise CoveyError(
        f"kind: there is no {kind!r} in {api_version!r}, and no CustomResourceDefinition for it{hint}"
    )


def _without_volatile_fields(obj: Obj) -> Obj:
    """Drop the fields that change without an apply, such as the status."""
    metadata = {k: v for k, v in obj["metadata"].items() if k not in ("resourceVersion", "managedFields")}
    return {**obj, "metadata": metadata, "status": None}
