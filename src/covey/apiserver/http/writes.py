"""Handles the create, update, patch, delete and deletecollection verbs."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import orjson
from aiohttp import web

from covey.api.errors import ApiError, BadRequest, FieldError, NotFound
from covey.api.objects import Key, Obj, key_of, uid_of
from covey.api.resources import ROLES, Resource
from covey.api.verbs import FieldValidation, PatchType, Warn, WriteOptions
from covey.apiserver.auth.authorizer import Authorizer
from covey.apiserver.auth.user import MASTERS, UserInfo
from covey.apiserver.http import codec
from covey.apiserver.http.negotiation import ResponseFormat
from covey.apiserver.http.reads import scope_of
from covey.apiserver.local_client import DELETES_PER_COMMIT, LocalClient
from covey.apiserver.registry.deletion import DeleteOptions
from covey.apiserver.registry.write_request import WriteRequest
from covey.apiserver.request_bodies import invalid_option, is_dry_run, parse_delete_options
from covey.apiserver.request_info import RequestInfo, query_flag, query_int

_RETURNED_WHEN_DELETED = frozenset(
    {"Pod", "Service", "ServiceAccount", "PersistentVolume", "PersistentVolumeClaim", "ResourceQuota"}
    | {"StorageClass", "CSIDriver", "CustomResourceDefinition"}
)


class WriteHandler:
    def __init__(self, client: LocalClient, authorizer: Authorizer) -> None:
        self._client = client
        self._authorizer = authorizer

    async def serve(
        self, request: web.Request, info: RequestInfo, resource: Resource, user: UserInfo
    ) -> web.StreamResponse:
        data, media = await codec.read_body(request), codec.media_type(request)
        client = self._client
        resource = client.served_resources.resolve(
            resource
        )  # its CRD may have changed while the body was read
        warnings: list[str] = []
        write = WriteRequest(resource, Key(info.namespace, info.name), info.subresource, user=user)
        try:
            if info.verb in ("delete", "deletecollection"):
                options = _delete_options_of(request, data, media)
                write.options = WriteOptions(options.dry_run, on_warning=warnings.append)
                if info.verb == "deletecollection":
                    return await self._delete_collection(request, info, write, options)
                return codec.respond(await self._delete(write, options), 200, warnings)
            write.options = _write_options(request, warnings.append)
            write.field_validation = request.query.get("fieldValidation", "")
            if MASTERS not in user.groups:
                write.guard = partial(self._authorize_write, user, info, resource)
            if info.verb == "patch":
                kind = _patch_type(media, request.query)
                patch = _decode_body(data, codec.patch_media_type(media), write)
                result = await client.commit(client.stage_patch, write, patch, kind)
            elif info.verb == "update":
                result = await client.commit(client.stage_update, write, _decode_body(data, media, write))
            else:
                verb = client.stage_post if info.subresource else client.registry.create
                result = await client.commit(verb, write, _decode_body(data, media, write))
            if info.subresource != "scale":
                (result,) = await client.converted(resource, [result])
        except ApiError as error:
            return codec.respond(error.status(), error.code, warnings)
        return codec.respond(result, 201 if write.created or info.verb == "create" else 200, warnings)

    def _authorize_write(
        self, user: UserInfo, info: RequestInfo, resource: Resource, old: Obj | None, new: Obj
    ) -> None:
        """The checks that need the object: a create by update or apply, and RBAC escalation."""
        if old is None and info.verb != "create":
            self._authorizer.authorize(user, info._replace(verb="create"))
        if resource.group == ROLES.group and resource.custom is None:
            self._authorizer.confirm_no_escalation(user, resource, old, new)

    async def _delete(self, write: WriteRequest, options: DeleteOptions) -> Obj:
        resource = write.resource
        obj, gone = await self._client.delete_with_options(write, options)
        if not gone or (resource.custom is None and resource.kind in _RETURNED_WHEN_DELETED):
            return (await self._client.converted(resource, [obj]))[0]
        details = {
            "name": write.key.name,
            "group": resource.group,
            "kind": resource.plural,
            "uid": uid_of(obj),
        }
        status = {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Success"}
        return {**status, "details": {name: value for name, value in details.items() if value}}

    async def _delete_collection(
        self, request: web.Request, info: RequestInfo, write: WriteRequest, options: DeleteOptions
    ) -> web.StreamResponse:
        async def delete(obj: Obj) -> None:
            with suppress(NotFound):
                one = WriteRequest(resource, key_of(obj), options=write.options, user=write.user)
                await self._client.delete_with_options(one, options)

        resource = write.resource
        listed, revision = await self._client.list(resource, scope_of(info, request.query))
        selected = await self._client.converted(resource, listed[: query_int(request.query, "limit") or None])
        for start in range(0, len(selected), DELETES_PER_COMMIT):
            deletions = map(delete, selected[start : start + DELETES_PER_COMMIT])
            for failure in filter(None, await asyncio.gather(*deletions, return_exceptions=True)):
                raise failure
        empty_list = ResponseFormat(resource).empty_list({"resourceVersion": str(revision)})
        return await codec.respond_with_list(request, empty_list, map(orjson.dumps, selected))


def _write_options(request: web.Request, warn: Warn) -> WriteOptions:
    query = request.query
    manager, validation = query.get("fieldManager"), query.get("fieldValidation") or FieldValidation.WARN
    if validation not in tuple(FieldValidation):
        raise invalid_option(FieldError.unsupported("fieldValidation", validation, tuple(FieldValidation)))
    if manager and (len(manager) > 128 or not manager.isprintable()):
        raise invalid_option(
            FieldError.invalid("fieldManager", manager, "must be at most 128 printable characters")
        )
    if not manager:
        agent = request.headers.get("User-Agent", "").partition("/")[0][:128]
        manager = agent if agent and agent.isprintable() else "unknown"
    dry_run = is_dry_run(query.getall("dryRun", []))
    return WriteOptions(dry_run, manager, query_flag(query, "force"), FieldValidation(validation), warn)


def _decode_body(data: bytes, media: str, write: WriteRequest) -> Any:
    """Decode a body. `fieldValidation` treats a duplicate field as it does an unknown one."""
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
        raise invalid_option(FieldError.required("fieldManager", "is required for apply patch"))
    if media != PatchType.APPLY and query_flag(query, "force"):
        raise invalid_option(FieldError.forbidden("force", "may not be specified for non-apply patch"))
    return PatchType(media)


def _delete_options_of(request: web.Request, data: bytes, media: str) -> DeleteOptions:
    """The DeleteOptions from the query and the body. The body takes precedence."""
    query = request.query
    body = codec.decode(data, media) if data else {}
    if not isinstance(body, dict):
        raise BadRequest("the body must be a DeleteOptions object")
    in_query = {
        "gracePeriodSeconds": query_int(query, "gracePeriodSeconds"),
        "propagationPolicy": query.get("propagationPolicy"),
        "orphanDependents": query_flag(query, "orphanDependents") if "orphanDependents" in query else None,
    }
    options = parse_delete_options(in_query | body)
    return replace(options, dry_run=options.dry_run or is_dry_run(query.getall("dryRun", [])))
