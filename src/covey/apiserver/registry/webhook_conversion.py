"""Converts custom objects through their definition's webhook."""

import uuid
from collections.abc import Sequence
from typing import Any

from covey.api.crds import conversion_webhook, in_version
from covey.api.errors import ApiError
from covey.api.objects import Obj, dig, with_metadata
from covey.api.resources import Resource
from covey.api.validation.decode_object import pruned
from covey.apiserver.outbound import CallFailed, Outbound, review_version_for

_TIMEOUT_SECONDS = 30
_OBJECTS_PER_CALL = 200


async def convert(
    outbound: Outbound, resource: Resource, objects: Sequence[Obj], api_version: str
) -> list[Obj]:
    """Each object is converted from its own `apiVersion`."""
    webhook, result = conversion_webhook(resource) or {}, list(objects)
    pending = [index for index, obj in enumerate(objects) if obj["apiVersion"] != api_version]
    review_version = review_version_for(webhook.get("conversionReviewVersions", ()))
    for start in range(0, len(pending), _OBJECTS_PER_CALL):
        indexes = pending[start : start + _OBJECTS_PER_CALL]
        batch = [objects[index] for index in indexes]
        review = {"kind": "ConversionReview", "apiVersion": f"apiextensions.k8s.io/{review_version}"}
        request = {"uid": str(uuid.uuid4()), "desiredAPIVersion": api_version, "objects": batch}
        try:
            config = webhook.get("clientConfig", {})
            if why := outbound.why_skipped(config):
                raise CallFailed(f"covey cannot call it: {why}")
            response = await outbound.post_review(config, {**review, "request": request}, _TIMEOUT_SECONDS)
            if dig(response, "result", "status") != "Success":
                raise CallFailed(str(dig(response, "result", "message") or "its result is not Success"))
            converted = response.get("convertedObjects")
            if not isinstance(converted, list) or len(converted) != len(batch):
                raise CallFailed(f"it did not return {len(batch)} objects")
            target = in_version(resource, api_version)
            for index, obj in zip(indexes, converted, strict=True):
                result[index] = pruned(target, _checked(objects[index], obj, api_version))
        except CallFailed as error:
            cause = str(error).removeprefix("failed to call webhook: ")
            raise ApiError(
                f"conversion webhook for {batch[0]['apiVersion']}, Kind={resource.kind} failed: {cause}"
            ) from None
    return result


def _checked(original: Obj, converted: Any, api_version: str) -> Obj:
    """Of the metadata, a webhook may change only labels and annotations."""
    wanted = {**original, "apiVersion": api_version}
    for path in (("apiVersion",), ("kind",), *(("metadata", name) for name in ("name", "namespace", "uid"))):
        if (found := dig(converted, *path, default="")) != (expected := dig(wanted, *path, default="")):
            raise CallFailed(f'it returned an object whose {".".join(path)} is "{found}", not "{expected}"')
    meta = {
        name: value for name, value in original["metadata"].items() if name not in ("labels", "annotations")
    }
    result = {**converted, "metadata": meta}
    for name in ("labels", "annotations"):
        if given := converted["metadata"].get(name):
            if not isinstance(given, dict) or not all(isinstance(value, str) for value in given.values()):
                raise CallFailed(f"it returned {name} that are not text")
            result = with_metadata(result, **{name: given})
    return result
