"""Content negotiation: whether a response holds the objects, their PartialObjectMetadata, or a Table."""

import time
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from covey.api.errors import ApiError
from covey.api.objects import Obj
from covey.api.resources import Resource
from covey.apiserver.registry.conversion import as_read

_META = "meta.k8s.io/v1"
_PARTIAL = "PartialObjectMetadata"
_JSON_RANGES = ("application/json", "application/*", "*/*", "")
_ROWS_AT_ONCE = 100


class NotAcceptable(ApiError):
    code, reason = 406, "NotAcceptable"


@lru_cache(maxsize=64)
def negotiate(accept: str) -> str:
    """The conversion that an Accept header asks for: `Table`, `PartialObjectMetadata`, or "" for none."""
    for choice in accept.split(","):
        media, *rest = (part.strip() for part in choice.split(";"))
        parameters = dict(parameter.partition("=")[::2] for parameter in rest)
        wanted = parameters.get("as", "").removesuffix("List")
        if media in _JSON_RANGES and (
            not wanted or (wanted in ("Table", _PARTIAL) and parameters.get("v") == "v1")
        ):
            return wanted
    raise NotAcceptable("only the following media types are accepted: application/json")


class ResponseFormat(NamedTuple):
    """Converts stored objects to what the client asked for, like upstream's `transformObject`."""

    resource: Resource
    conversion: str = ""  # as `negotiate` returns it
    include_object: str = ""  # the `includeObject` parameter: what a Table's rows carry

    def convert(self, stored: Obj) -> Obj:
        if self.conversion == _PARTIAL:
            return {"kind": _PARTIAL, "apiVersion": _META, "metadata": stored["metadata"]}
        if self.conversion:
            return {
                **self._table([stored]),
                "metadata": {"resourceVersion": stored["metadata"]["resourceVersion"]},
            }
        return as_read(self.resource, stored)

    def bookmark(self, metadata: Obj) -> Obj:
        """The object of a BOOKMARK event."""
        if self.conversion == "Table":
            return {**self._table([]), "metadata": metadata}
        blank = {"kind": self.resource.kind, "apiVersion": self.resource.api_version, "metadata": metadata}
        return self.convert(blank) if self.conversion else blank

    def empty_list(self, metadata: Obj) -> Obj:
        """An empty list, with its items or rows as the last field."""
        if self.conversion == "Table":
            table = {name: value for name, value in self._table([]).items() if name != "rows"}
            return {**table, "metadata": metadata, "rows": []}
        kind, version = (
            (f"{_PARTIAL}List", _META)
            if self.conversion
            else (self.resource.list_kind, self.resource.api_version)
        )
        return {"kind": kind, "apiVersion": version, "metadata": metadata, "items": []}

    def items(self, stored: Sequence[Obj]) -> Iterator[Obj]:
        """The items of a list, or the rows of a Table."""
        if self.conversion != "Table":
            yield from map(self.convert, stored)
            return
        for start in range(0, len(stored), _ROWS_AT_ONCE):
            yield from self._table(stored[start : start + _ROWS_AT_ONCE])["rows"]

    def _table(self, stored: Sequence[Obj]) -> Obj:
        from covey.apiserver.tables import table_of

        if self.resource.definition is not None:
            stored = [as_read(self.resource, each) for each in stored]
        # Events have the same columns in both versions, and they are read from the stored one.
        table = table_of(self.resource, stored, time.time(), self.include_object)
        if self.include_object == "Object":
            table["rows"] = [
                {**row, "object": as_read(self.resource, row["object"])} for row in table["rows"]
            ]
        return table
