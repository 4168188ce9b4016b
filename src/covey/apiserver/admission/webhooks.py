"""Calls admission webhooks: mutating ones in turn, and validating ones all at once."""

import asyncio
import base64
import logging
import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace

import orjson

from covey.api.errors import ApiError, BadRequest, forbidden, internal_error
from covey.api.objects import Obj, is_same
from covey.api.resources import Resource
from covey.apiserver.admission.attributes import Attributes
from covey.apiserver.admission.context import AdmissionContext, conditions_hold
from covey.apiserver.outbound import CallFailed, review_version_for
from covey.apiserver.patch.json_patch import json_patch

log = logging.getLogger(__name__)


def any_match(context: AdmissionContext, hooks: Sequence[Obj], attributes: Attributes) -> bool:
    return any(_match(context, hook, attributes) for hook in hooks)


async def mutate(
    context: AdmissionContext,
    hooks: Sequence[Obj],
    attributes: Attributes,
    decode: Callable[[Obj], Obj],
    readmit: Callable[[Obj], Obj],
) -> Obj | None:
    """`decode` prunes and defaults a patched object. `readmit` runs the built-in plugins again.

    If a webhook changes the object, a second pass calls those that asked for it and have not seen the change.
    """
    original = attributes.obj
    seen: dict[int, Obj | None] = {}
    for index, hook in enumerate(hooks):
        attributes, was_called = await _mutate_by(context, hook, attributes, decode)
        if was_called and hook.get("reinvocationPolicy") == "IfNeeded":
            seen[index] = attributes.obj
    if attributes.obj is None or attributes.obj is original:
        return original
    if not is_same(again := readmit(attributes.obj), attributes.obj):
        attributes = replace(attributes, obj=again)
    for index, obj in seen.items():
        if obj is not attributes.obj:
            attributes, _ = await _mutate_by(context, hooks[index], attributes, decode)
    return attributes.obj


async def validate(context: AdmissionContext, hooks: Sequence[Obj], attributes: Attributes) -> None:
    calls = (_call(context, hook, attributes, mutating=False) for hook in hooks)
    for outcome in await asyncio.gather(*calls, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome


def _match(context: AdmissionContext, hook: Obj, attributes: Attributes) -> Resource | None:
    version = context.match(attributes, hook, hook.get("rules", ()))
    if version and (why := context.registry.outbound.why_skipped(hook["clientConfig"])):
        attributes.write.warn(f'covey skipped the admission webhook "{hook["name"]}": {why}')
        return None
    return version


async def _mutate_by(
    context: AdmissionContext, hook: Obj, attributes: Attributes, decode: Callable[[Obj], Obj]
) -> tuple[Attributes, bool]:
    """The request afterwards, whose object is the same one unless it changed, and whether the hook ran."""
    if (called := await _call(context, hook, attributes, mutating=True)) is None:
        return attributes, False
    version, sent, patch = called
    if not patch:
        return attributes, True
    if sent is None:
        raise internal_error(
            f'admission webhook "{hook["name"]}" attempted to modify the object, '
            "which is not supported for this operation"
        )
    try:
        patched = json_patch(sent, patch)
        obj = decode(await context.convert(patched, version, attributes.write.resource) or {})
    except (ApiError, KeyError, TypeError) as error:
        raise internal_error(f'the patch of admission webhook "{hook["name"]}": {error}') from None
    return attributes if is_same(obj, attributes.obj) else replace(attributes, obj=obj), True


async def _call(
    context: AdmissionContext, hook: Obj, attributes: Attributes, *, mutating: bool
) -> tuple[Resource, Obj | None, list[Obj]] | None:
    """Returns the version and the object that were sent, and the patch. None if the hook does not match."""
    if (version := _match(context, hook, attributes)) is None:
        return None
    request, must_answer = await context.request(attributes, version), hook.get("failurePolicy") != "Ignore"
    if conditions := hook.get("matchConditions"):
        outcomes = await context.evaluate([each["expression"] for each in conditions], attributes, request)
        if isinstance(holds := conditions_hold(conditions, outcomes), str) and must_answer:
            raise forbidden(attributes.write.resource.id, attributes.name, holds)
        if holds is not True:
            return None
    review_version = review_version_for(hook.get("admissionReviewVersions", ()))
    review = {
        "kind": "AdmissionReview",
        "apiVersion": f"admission.k8s.io/{review_version}",
        "request": {"uid": str(uuid.uuid4()), **request},
    }
    try:
        response = await context.registry.outbound.post_review(
            hook["clientConfig"], review, hook.get("timeoutSeconds", 10)
        )
        patch = _patch_in(response, mutating, strictly=review_version == "v1")
    except CallFailed as error:
        message = f'failed calling webhook "{hook["name"]}": {error}'
        if must_answer:
            raise internal_error(message) from None
        log.warning("%s", message)
        return version, None, []
    warnings = response.get("warnings")
    for warning in warnings if isinstance(warnings, list) else ():
        attributes.write.warn(str(warning))
    if response.get("allowed") is not True:
        raise _denial(hook["name"], response.get("status"))
    return version, request["object"], patch


def _patch_in(response: Obj, mutating: bool, *, strictly: bool) -> list[Obj]:
    invalid = "received invalid webhook response"
    if not (encoded := response.get("patch")) or not (mutating or strictly):
        return []
    if not mutating:
        raise CallFailed(f"{invalid}: validating webhook may not return response.patch")
    if strictly and response.get("patchType") != "JSONPatch":
        raise CallFailed(f"{invalid}: webhook returned response.patch but not response.patchType")
    try:
        patch = orjson.loads(base64.b64decode(encoded, validate=True)) or []
    except (ValueError, TypeError):
        patch = None
    if not isinstance(patch, list):
        raise CallFailed(f"{invalid}: response.patch is not a JSON patch in base64")
    return patch


def _denial(name: str, status: object) -> ApiError:
    given = status if isinstance(status, dict) else {}
    why, details = given.get("message") or given.get("reason"), given.get("details")
    message = f'admission webhook "{name}" denied the request' + (
        f": {why}" if why else " without explanation"
    )
    code = (
        given["code"]
        if isinstance(given.get("code"), int) and 400 <= given["code"] < 600
        else BadRequest.code
    )
    reason = str(given.get("reason", ""))
    error = ApiError.from_status(
        {
            "code": code,
            "reason": reason,
            "message": message,
            "details": details if isinstance(details, dict) else None,
        }
    )
    error.reason = reason
    return error
