"""Tables: the columns that `kubectl get` prints."""

from collections.abc import Iterable

from covey.api.columns import CREATED_AT, NAME, Column
from covey.api.kinds.job import columns as job
from covey.api.kinds.node import columns as node
from covey.api.kinds.persistentvolumeclaim import columns as persistentvolumeclaim
from covey.api.kinds.pod import columns as pod
from covey.api.kinds.service import columns as service
from covey.api.objects import Obj
from covey.api.resources import Resource
from covey.apiserver.tables.custom_columns import custom_columns

_API_VERSION = "meta.k8s.io/v1"
_BY_KIND = pod.COLUMNS | job.COLUMNS | service.COLUMNS | persistentvolumeclaim.COLUMNS | node.COLUMNS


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
