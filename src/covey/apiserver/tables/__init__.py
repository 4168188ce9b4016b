"""Converts objects to the Table that `kubectl get` prints, as upstream's TableConvertor does."""

from collections.abc import Iterable

from covey.api.columns import CREATED_AT, NAME, Column
from covey.api.kinds.loader import columns_of
from covey.api.objects import Obj
from covey.api.resources import Resource
from covey.apiserver.tables.custom_columns import custom_columns

_API_VERSION = "meta.k8s.io/v1"


def table_of(resource: Resource, objects: Iterable[Obj], now: float, include: str) -> Obj:
    """Returns a Table. `include` is the request's `includeObject`: None, Object or Metadata (the default)."""
    columns = _columns(resource)
    return {
        "kind": "Table",
        "apiVersion": _API_VERSION,
        "metadata": {},
        "columnDefinitions": [column.definition() for column in columns],
        "rows": [
            {"cells": [column.cell(obj, now) for column in columns], "object": _included(obj, include)}
            for obj in objects
        ],
    }


def _columns(resource: Resource) -> list[Column]:
    if resource.custom is not None:
        return custom_columns(resource.custom)
    return columns_of(resource) or [NAME, CREATED_AT]


def _included(obj: Obj, include: str) -> Obj | None:
    if include in ("None", "Object"):
        return obj if include == "Object" else None
    return {"kind": "PartialObjectMetadata", "apiVersion": _API_VERSION, "metadata": obj["metadata"]}
