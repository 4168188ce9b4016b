"""JSON, merge and strategic merge patches, server-side apply and managedFields. No argument is mutated."""

from typing import Any

from covey.api.errors import BadRequest, UnsupportedMediaType
from covey.api.objects import Obj
from covey.api.resources import Resource
from covey.api.verbs import PatchType
from covey.apiserver.patch.json_patch import json_patch
from covey.apiserver.patch.json_values import refuse_deep_nesting
from covey.apiserver.patch.managed_fields import differs_only_in_times, track_update
from covey.apiserver.patch.merge_patch import merge_patch
from covey.apiserver.patch.merge_schema import merge_schema_of
from covey.apiserver.patch.server_side_apply import server_side_apply
from covey.apiserver.patch.strategic_merge_patch import strategic_merge_patch

__all__ = ["apply_patch", "differs_only_in_times", "server_side_apply", "track_update"]


def apply_patch(resource: Resource, obj: Obj, patch: Any, kind: PatchType) -> Obj:
    """`obj` after a JSON, merge or strategic patch. The result is not yet checked against its schema."""
    if kind is PatchType.APPLY:
        raise UnsupportedMediaType(f"{kind} needs a field manager and a whole resource")
    if kind is PatchType.STRATEGIC and resource.custom is not None:
        accepted = ", ".join((PatchType.JSON, PatchType.MERGE, PatchType.APPLY))
        raise UnsupportedMediaType(
            f"the body of the request was in an unknown format - accepted media types include: {accepted}"
        )
    with refuse_deep_nesting():
        if kind is PatchType.JSON:
            return json_patch(obj, patch)
        if not isinstance(patch, dict):
            raise BadRequest("error decoding patch: a merge patch must be a JSON object")
        if kind is PatchType.MERGE:
            return merge_patch(obj, patch)
        return strategic_merge_patch(obj, patch, merge_schema_of(resource))
