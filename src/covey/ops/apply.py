"""Applies manifests with server-side apply, and undoes that if one fails or it is interrupted."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass, replace
from typing import Any

from covey.api.errors import ApiError, Conflict, CoveyError, Forbidden, NotFound, Unavailable
from covey.api.manifest.parse import Document
from covey.api.objects import Key, Obj, dig
from covey.api.resources import CRDS, HPAS_V1, NAMESPACES, Resource
from covey.api.verbs import FieldValidation, PatchType, Warn, WriteOptions
from covey.client.interface import Client
from covey.ops.apply_undo import Applied, Journal
from covey.ops.lookup import STATIC_RESOURCES, suggest_names
from covey.ops.readiness import WORKLOADS

_WRITE = WriteOptions(field_manager="covey", force=True, validation=FieldValidation.STRICT)
_FIRST_KINDS = (NAMESPACES.kind, CRDS.kind)  # other objects fail even a dry run until these exist
_CONCURRENT_WRITES = 32
#: Metadata that `kubectl get -o yaml` prints, and that is valid only in the cluster that it came from.
_SERVER_FIELDS = ("uid", "resourceVersion", "generation", "creationTimestamp", "selfLink", "managedFields")


@dataclass(frozen=True, slots=True)
class _Item:
    resource: Resource
    key: Key
    obj: Obj
    where: str


async def apply(client: Client, documents: Sequence[Document], namespace: str, warn: Warn) -> list[Applied]:
    """Dry-run the documents before writing them, and undo the writes if one still fails.

    If it is cancelled, it undoes them too, and tells `warn` how that went. Cancelling again ends the undo.
    """
    applier = _Applier(client, warn)
    journal = applier.journal
    try:
        for first in (True, False):
            stage = [d for d in documents if (d.obj.get("kind") in _FIRST_KINDS) == first]
            items = await _resolve_items(client, stage, namespace)
            await journal.note_claims([item.obj for item in items if item.resource in WORKLOADS])
            await applier.apply_stage(items)
    except Unavailable:
        if journal.applied or journal.in_doubt:
            warn(journal.outcome())
        raise
    except (CoveyError, asyncio.CancelledError) as error:
        try:
            await applier.finish_writes()
            await journal.undo()
        except asyncio.CancelledError:
            warn(f"Interrupted. {journal.outcome()}")
            raise
        if isinstance(error, CoveyError):
            raise CoveyError(f"{error}\n{journal.outcome()}") from None
        warn(f"Interrupted. {journal.outcome()}")
        raise
    return journal.applied


class _Applier:
    def __init__(self, client: Client, warn: Warn) -> None:
        self.journal = Journal(client)
        self._client = client
        self._warn = warn
        self._writing: list[asyncio.Task[None]] = []

    async def apply_stage(self, items: Sequence[_Item]) -> None:
        refused = await self._run_all(self._dry_run, items)
        _raise_problems([(item, error) for item, error in refused if not _may_need_others(error)])
        late = {id(item): item for item, _ in refused}
        rest = [item for item in items if id(item) not in late]
        # Workloads go last, so that their first pods find their Services and ConfigMaps.
        for group in (
            [item for item in rest if item.resource not in WORKLOADS],
            *([item] for item in late.values()),  # one by one and in order, as kubectl would
            [item for item in rest if item.resource in WORKLOADS],
        ):
            _raise_problems(await self._run_all(self._write, group))

    async def finish_writes(self) -> None:
        """Wait for the writes that were sent, since one that is abandoned may still be stored."""
        await asyncio.gather(*self._writing, return_exceptions=True)

    async def _run_all(
        self, action: Callable[[_Item], Coroutine[Any, Any, None]], items: Sequence[_Item]
    ) -> list[tuple[_Item, ApiError]]:
        """Returns the items that the server refused."""
        refused = []
        for start in range(0, len(items), _CONCURRENT_WRITES):
            batch = items[start : start + _CONCURRENT_WRITES]
            self.journal.begin_batch()
            self._writing = [asyncio.create_task(action(item)) for item in batch]
            results = await asyncio.shield(asyncio.gather(*self._writing, return_exceptions=True))
            for item, result in zip(batch, results, strict=True):
                if isinstance(result, ApiError) and not isinstance(result, Unavailable):
                    refused.append((item, result))
                elif result is not None:
                    raise result
        return refused

    async def _dry_run(self, item: _Item) -> None:
        await self._patch(item, replace(_WRITE, dry_run=True))

    async def _write(self, item: _Item) -> None:
        try:
            before = await self._client.get(item.resource, item.key)
        except NotFound:
            before = None
        options = replace(_WRITE, on_warning=lambda text: self._warn(f"{item.where}: {text}"))
        await self.journal.record(item.resource, item.key, before, self._patch(item, options))
        if hook := dig(item.obj, "metadata", "annotations", "helm.sh/hook"):
            self._warn(
                f"{item.where}: {item.resource.singular}/{item.key.name} is a Helm hook for {hook}, but is "
                "applied now like any other object; use `helm install`, or `helm template --no-hooks`"
            )

    async def _patch(self, item: _Item, options: WriteOptions) -> Obj:
        return await self._client.patch(item.resource, item.key, item.obj, PatchType.APPLY, options=options)


def _may_need_others(error: ApiError) -> bool:
    """Whether a dry run may have failed only because the other documents are not applied yet, as when one is
    this pod's ServiceAccount, or gives up this Service's port."""
    return isinstance(error, Forbidden | Conflict) or "already allocated" in str(error)


def _raise_problems(refused: Sequence[tuple[_Item, ApiError]]) -> None:
    problems: dict[str, list[str]] = {}  # by message, so that a shared cause is reported once
    for item, error in refused:
        problems.setdefault(_error_message(error), []).append(item.where)
    if problems:
        raise CoveyError("\n".join(f"{_join_locations(where)}: {cause}" for cause, where in problems.items()))


def _error_message(error: ApiError) -> str:
    """Reword server-side apply's schema error as one about an unknown field."""
    text = str(error).removeprefix("failed to create typed patch object: .")
    return text.replace("field not declared in schema", "unknown field")


def _join_locations(locations: Sequence[str]) -> str:
    return "; ".join(locations[:3]) + (f" and {len(locations) - 3} more" if len(locations) > 3 else "")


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
