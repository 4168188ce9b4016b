"""Applying manifests, all or nothing."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from covey.api.errors import ApiError, CoveyError, NotFound, Unavailable
from covey.api.manifest.parse import Document
from covey.api.objects import Key, Obj, dig, is_same, key_of, uid_of, with_metadata
from covey.api.resources import CRDS, NAMESPACES, OLDER_AUTOSCALERS, Resource
from covey.api.verbs import FieldValidation, PatchType, Warn, WriteOptions
from covey.client.protocol import Client
from covey.ops.cluster_reader import following
from covey.ops.readiness import WORKLOADS
from covey.ops.references import FAMILIAR, near

_WRITE = WriteOptions(field_manager="covey", force=True, validation=FieldValidation.STRICT)
_FOUNDATIONS = (NAMESPACES.kind, CRDS.kind)  # others cannot even be checked until these exist
_CONCURRENT_WRITES = 32
#: What `kubectl get -o yaml` leaves in a manifest, and holds only in the cluster that it came from.
_SAVED_WITH = ("uid", "resourceVersion", "generation", "creationTimestamp", "selfLink", "managedFields")


class Applied(NamedTuple):
    resource: Resource
    before: Obj | None
    after: Obj

    def __str__(self) -> str:
        changed = self.before is None or not is_same(_intent(self.before), _intent(self.after))
        outcome = "created" if self.before is None else "configured" if changed else "unchanged"
        return f"{self.resource.singular}/{self.after['metadata']['name']} {outcome}"


@dataclass(frozen=True, slots=True)
class _Item:
    resource: Resource
    key: Key
    obj: Obj
    where: str


async def apply(client: Client, documents: Sequence[Document], namespace: str, warn: Warn) -> list[Applied]:
    """Check every document before writing any, and undo the writes if one still fails."""
    applier = _Applier(client, warn)
    try:
        for foundations in (True, False):
            stage = [d for d in documents if (d.obj.get("kind") in _FOUNDATIONS) == foundations]
            items = await _locate(client, stage, namespace)
            await applier.write_all(items, dry_run=True)
            # Workloads go last, so that their first pods find their Services and ConfigMaps.
            await applier.write_all([item for item in items if item.resource not in WORKLOADS])
            await applier.write_all([item for item in items if item.resource in WORKLOADS])
    except Unavailable:
        raise
    except CoveyError as error:
        await applier.undo()
        raise CoveyError(f"{error}\nNothing was applied.") from None
    return applier.applied


class _Applier:
    def __init__(self, client: Client, warn: Warn) -> None:
        self.applied: list[Applied] = []
        self._client = client
        self._warn = warn

    async def write_all(self, items: Sequence[_Item], *, dry_run: bool = False) -> None:
        problems: dict[str, list[str]] = {}  # one cause, such as a missing namespace, is told once
        for start in range(0, len(items), _CONCURRENT_WRITES):
            batch = items[start : start + _CONCURRENT_WRITES]
            writes = map(self._check if dry_run else self._write, batch)
            for item, result in zip(
                batch, await asyncio.gather(*writes, return_exceptions=True), strict=True
            ):
                if isinstance(result, Applied):
                    self.applied.append(result)
                elif isinstance(result, ApiError) and not isinstance(result, Unavailable):
                    problems.setdefault(_plainly(result), []).append(item.where)
                elif isinstance(result, BaseException):
                    raise result
        if problems:
            raise CoveyError("\n".join(f"{_places(places)}: {cause}" for cause, places in problems.items()))

    async def undo(self) -> None:
        for resource, before, after in reversed(self.applied):
            key = key_of(after)
            if before is None:
                await self._client.delete(resource, key, if_uid=uid_of(after), grace=0)
                await _gone(self._client, resource, key)
            else:
                await self._restore(resource, before)

    async def _restore(self, resource: Resource, before: Obj) -> None:
        """A patch, since an update would conflict with the status that a controller is writing meanwhile."""
        whole = [{"op": "replace", "path": "", "value": with_metadata(before, resourceVersion="")}]
        await self._client.patch(resource, key_of(before), whole, PatchType.JSON)

    async def _check(self, item: _Item) -> None:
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


def _plainly(error: ApiError) -> str:
    """Server-side apply speaks of patches and schemas to someone who has only misspelt a field."""
    text = str(error).removeprefix("failed to create typed patch object: .")
    return text.replace("field not declared in schema", "unknown field")


def _places(places: Sequence[str]) -> str:
    return "; ".join(places[:3]) + (f" and {len(places) - 3} more" if len(places) > 3 else "")


async def _gone(client: Client, resource: Resource, key: Key) -> None:
    """Give a namespace or a CRD time to finish going, so that the mended command finds no trace of it."""
    if resource.kind in _FOUNDATIONS:
        async with asyncio.timeout(30), following(client, [resource]) as follower:
            await follower.until(lambda state: state.get(resource, key) is None)


async def _locate(client: Client, documents: Sequence[Document], namespace: str) -> list[_Item]:
    """Of several documents for one object the last wins, as with kubectl."""
    known = {(resource.api_version, resource.kind): resource for resource in (*FAMILIAR, OLDER_AUTOSCALERS)}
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
    metadata = {k: v for k, v in document.obj["metadata"].items() if k not in ("namespace", *_SAVED_WITH)}
    metadata |= {"namespace": namespace} if namespace else {}
    return _Item(resource, Key(namespace, name), {**document.obj, "metadata": metadata}, document.where)


def _resource(api_version: str, kind: str, known: dict[tuple[str, str], Resource]) -> Resource:
    if exact := known.get((api_version, kind)):
        return exact
    group, _, version = api_version.rpartition("/")
    same_kind = [resource for resource in known.values() if resource.kind == kind]
    for resource in same_kind:
        if resource.group == group and resource not in FAMILIAR:  # a CRD may serve several versions
            return replace(resource, version=version)
    if same_kind:
        raise CoveyError(f"apiVersion: a {kind} is {same_kind[0].api_version}, not {api_version!r}")
    hint = near(kind, (resource.kind for resource in known.values()))
    hint = hint if hint.endswith("?") else ""
    raise CoveyError(
        f"kind: there is no {kind!r} in {api_version!r}, and no CustomResourceDefinition for it{hint}"
    )


def _intent(obj: Obj) -> Obj:
    """An object without the parts that change on their own."""
    metadata = {k: v for k, v in obj["metadata"].items() if k not in ("resourceVersion", "managedFields")}
    return {**obj, "metadata": metadata, "status": None}
