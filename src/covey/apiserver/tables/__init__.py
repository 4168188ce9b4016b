"""Tables: the columns that `kubectl get` prints."""

from collections.abc import Iterable

from covey.api.objects import Obj
from covey.api.resources import Resource
from covey.apiserver.tables import cluster, network, pods, storage, workloads
from covey.apiserver.tables.cells import CREATED_AT, NAME, Column
from covey.apiserver.tables.custom import custom_columns

_API_VERSION = "meta.k8s.io/v1"
_BY_KIND = pods.COLUMNS | workloads.COLUMNS | network.COLUMNS | storage.COLUMNS | cluster.COLUMNS


def table_of(resource: Resource, objects: Iterable[Obj], now: float, include: str) -> Obj:
    """`include` is the request's `includeObject`: None, Object or Metadata (the default)."""
    columns = _columns_of(resource)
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


def _columns_of(resource: Resource) -> list[Column]:
    if resource.custom is not None:
        return custom_columns(resource.custom)
    return _BY_KIND.get(resource.kind, [NAME, CREATED_AT])


def _included(obj: Obj, include: str) -> Obj | None:
    if include in ("None", "Object"):
        return obj if include == "Object" else None
    return {"kind": "PartialObjectMetadata", "apiVersion": _API_VERSION, "metadata": obj["metadata"]}
