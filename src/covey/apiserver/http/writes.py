"""POST, PUT, PATCH and DELETE of a resource."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from aiohttp import web

from covey.api.errors import ApiError, BadRequest, FieldError, NotFound
from covey.api.objects import Key, Obj, key_of, uid_of
from covey.api.resources import CRDS, ROLES, Resource
from covey.api.verbs import FieldValidation, PatchType, Warn, WriteOptions
from covey.apiserver.auth.authorizer import Access
from covey.apiserver.auth.tokens import MASTERS, User
from covey.apiserver.http import codec
from covey.apiserver.http.negotiation import Form
from covey.apiserver.http.reads import scope_of
from covey.apiserver.local_client import DELETES_AT_ONCE, LocalClient
from covey.apiserver.registry.deletion import DeleteOptions
from covey.apiserver.registry.registry import Write
from covey.apiserver.request_bodies import bad_option, delete_options, is_dry_run
from covey.apiserver.request_info import Call, flag, number

_RETURNED_WHEN_DELETED = frozenset(
    {"Pod", "Service", "ServiceAccount", "PersistentVolume", "PersistentVolumeClaim", "ResourceQuota"}
    | {"StorageClass", "CSIDriver", "CustomResourceDefinition"}
)


class Writes:
    def __init__(self, client: LocalClient, access: Access) -> None:
        self._client = client
        self._access = access

    async def serve(
        self, request: web.Request, call: Call, resource: Resource, user: User
    ) -> web.StreamResponse:
        data, media = await codec.read_body(request), codec.media_type(request)
        client = self._client
        resource = client.catalog.resolve(resource)  # its definition may have changed during the read
        if call.verb == "delete":
            return await self._delete(
                resource, Key(call.namespace, call.name), _deleting(request, data, media)
            )
        if call.verb == "deletecollection":
            return await self._delete_all(request, call, resource, _deleting(request, data, media))
        warnings: list[str] = []
        write = Write(
            resource, Key(call.namespace, call.name), call.subresource, _options(request, warnings.append)
        )
        if MASTERS not in user.groups:
            write.guard = partial(self._guard, user, call, resource)
        try:
            if call.verb == "patch":
                kind = _patch_type(media, request.query)
                patch = _decoded(data, codec.patch_syntax(media), write)
                result = await client.commit(client.stage_patch, write, patch, kind)
            elif call.verb == "update":
                result = await client.commit(client.stage_update, write, _decoded(data, media, write))
            else:
                verb = client.stage_post if call.subresource else client.registry.create
                result = await client.commit(verb, write, _decoded(data, media, write))
        except ApiError as error:
            return codec.respond(error.status(), error.code, warnings)
        return codec.respond(result, 201 if write.created or call.verb == "create" else 200, warnings)

    def _guard(self, user: User, call: Call, resource: Resource, old: Obj | None, new: Obj) -> None:
        if old is None and call.verb != "create":
            self._access.authorize(user, call._replace(verb="create"))
        if resource.group == ROLES.group and resource.custom is None:
            self._access.refuse_escalation(user, resource, old, new)

    async def _delete(self, resource: Resource, key: Key, options: DeleteOptions) -> web.Response:
        obj, gone = await self._client.delete_with(resource, key, options)
        if not gone or (resource.custom is None and resource.kind in _RETURNED_WHEN_DELETED):
            return codec.respond(obj)
        details = {"name": key.name, "group": resource.group, "kind": resource.plural, "uid": uid_of(obj)}
        status = {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Success"}
        return codec.respond({**status, "details": {name: value for name, value in details.items() if value}})

    async def _delete_all(
        self, request: web.Request, call: Call, resource: Resource, options: DeleteOptions
    ) -> web.StreamResponse:
        def delete(objects: list[Obj]) -> None:
            for obj in objects:
                with suppress(NotFound):
                    self._client.registry.delete(resource, key_of(obj), options)

        doomed, revision = await self._client.list(resource, scope_of(call, request.query))
        if resource is CRDS:  # each takes its own objects along
            for crd in doomed:
                with suppress(NotFound):
                    await self._client.delete_with(resource, key_of(crd), options)
        else:
            for start in range(0, len(doomed), DELETES_AT_ONCE):
                await self._client.commit(delete, doomed[start : start + DELETES_AT_ONCE])
        return await codec.respond_with_list(
            request, Form(resource).envelope({"resourceVersion": str(revision)}), doomed
        )


def _options(request: web.Request, warn: Warn) -> WriteOptions:
    query = request.query
    manager, validation = query.get("fieldManager"), query.get("fieldValidation") or FieldValidation.WARN
    if validation not in tuple(FieldValidation):
        raise bad_option(FieldError.unsupported("fieldValidation", validation, tuple(FieldValidation)))
    if manager and (len(manager) > 128 or not manager.isprintable()):
        raise bad_option(
            FieldError.invalid("fieldManager", manager, "must be at most 128 printable characters")
        )
    if not manager:
        agent = request.headers.get("User-Agent", "").partition("/")[0][:128]
        manager = agent if agent and agent.isprintable() else "unknown"
    dry_run = is_dry_run(query.getall("dryRun", []))
    return WriteOptions(dry_run, manager, flag(query, "force"), FieldValidation(validation), warn)


def _decoded(data: bytes, media: str, write: Write) -> Any:
    """`fieldValidation` treats a repeated field as it does an unknown one."""
    if write.options.validation is FieldValidation.IGNORE:
        return codec.decode(data, media)
    repeated: list[str] = []
    body = codec.decode(data, media, repeated)
    problems = [f'duplicate field "{path}"' for path in repeated]
    if problems and write.options.validation is FieldValidation.STRICT:
        raise BadRequest(f"strict decoding error: {', '.join(problems)}")
    for problem in problems:
        write.warn(problem)
    return body


def _patch_type(media: str, query: Mapping[str, str]) -> PatchType:
    if media not in tuple(PatchType):
        raise codec.unsupported_media(PatchType)
    if media == PatchType.APPLY and not query.get("fieldManager"):
        raise bad_option(FieldError.required("fieldManager", "is required for apply patch"))
    if media != PatchType.APPLY and flag(query, "force"):
        raise bad_option(FieldError.forbidden("force", "may not be specified for non-apply patch"))
    return PatchType(media)


def _deleting(request: web.Request, data: bytes, media: str) -> DeleteOptions:
    query = request.query
    body = codec.decode(data, media) if data else {}
    if not isinstance(body, dict):
        raise BadRequest("the body must be a DeleteOptions object")
    in_query = {
        "gracePeriodSeconds": number(query, "gracePeriodSeconds"),
        "propagationPolicy": query.get("propagationPolicy"),
        "orphanDependents": flag(query, "orphanDependents") if "orphanDependents" in query else None,
    }
    options = delete_options(in_query | body)
    return replace(options, dry_run=options.dry_run or is_dry_run(query.getall("dryRun", [])))
