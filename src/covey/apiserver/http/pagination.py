"""Paginates lists with `limit` and `continue`. Every page has the resourceVersion of the first."""

import base64
from bisect import bisect_right
from typing import NamedTuple

import orjson

from covey.api.errors import BadRequest, Expired
from covey.api.objects import Key, Obj, key_of
from covey.api.selectors import Scope
from covey.store.watch_cache import WatchCache

_MAX_OPEN_LISTS = 8


class ContinueToken(NamedTuple):
    """The revision of a list, and the last key that has been returned. The first page has no such key."""

    revision: int
    after: Key | None = None

    @classmethod
    def parse(cls, token: str) -> "ContinueToken":
        try:
            match orjson.loads(base64.urlsafe_b64decode(token + "==")):
                case [int(revision), str(namespace), str(name)]:
                    return cls(revision, Key(namespace, name))
        except ValueError:
            pass
        raise BadRequest("invalid continue token")

    def encode(self) -> str:
        return (
            base64.urlsafe_b64encode(orjson.dumps([self.revision, *(self.after or ())])).decode().rstrip("=")
        )


class Paginator:
    """Keeps the last few unfinished lists, so that a page costs only its own size. Any other list is rebuilt
    from the watch cache's history."""

    def __init__(self) -> None:
        self._open_lists: dict[tuple[WatchCache, Scope, int], list[Obj]] = {}

    def page(
        self, cache: WatchCache, scope: Scope, position: ContinueToken, limit: int
    ) -> tuple[list[Obj], Obj]:
        """One page of objects, and the list's metadata."""
        list_key = (cache, scope, position.revision)
        try:
            objects = self._open_lists.pop(list_key, None) or cache.select(scope, at=position.revision)
        except Expired:
            if position.after is None:
                raise
            raise Expired(
                "The provided continue parameter is too old to display a consistent list result."
            ) from None
        start = bisect_right(objects, position.after, key=key_of) if position.after else 0
        end = start + (limit or len(objects))
        metadata: Obj = {"resourceVersion": str(position.revision)}
        if end < len(objects):
            metadata["continue"] = ContinueToken(position.revision, key_of(objects[end - 1])).encode()
            if not scope.labels and not scope.fields:
                metadata["remainingItemCount"] = len(objects) - end
            self._open_lists[list_key] = objects
            if len(self._open_lists) > _MAX_OPEN_LISTS:
                del self._open_lists[next(iter(self._open_lists))]
        return objects[start:end], metadata
