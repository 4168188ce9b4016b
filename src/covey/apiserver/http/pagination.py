"""Lists in pages. Every page of a list shows the revision of its first."""

import base64
from bisect import bisect_right
from typing import NamedTuple

import orjson

from covey.api.errors import BadRequest, Expired
from covey.api.objects import Key, Obj, key_of
from covey.api.selectors import Scope
from covey.store.watch_cache import WatchCache

_LISTS_KEPT = 8


class Position(NamedTuple):
    revision: int
    after: Key | None = None

    @classmethod
    def parse(cls, token: str) -> "Position":
        try:
            match orjson.loads(base64.urlsafe_b64decode(token + "==")):
                case [int(revision), str(namespace), str(name)]:
                    return cls(revision, Key(namespace, name))
        except ValueError:
            pass
        raise BadRequest("invalid continue token")

    def token(self) -> str:
        return (
            base64.urlsafe_b64encode(orjson.dumps([self.revision, *(self.after or ())])).decode().rstrip("=")
        )


class Pager:
    """Keeps the last few unfinished lists, so that a page costs its own size; others come from history."""

    def __init__(self) -> None:
        self._unfinished: dict[tuple[WatchCache, Scope, int], list[Obj]] = {}

    def page(self, cache: WatchCache, scope: Scope, position: Position, limit: int) -> tuple[list[Obj], Obj]:
        """The objects, and the list's metadata."""
        identity = (cache, scope, position.revision)
        try:
            objects = self._unfinished.pop(identity, None) or cache.select(scope, at=position.revision)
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
            metadata["continue"] = Position(position.revision, key_of(objects[end - 1])).token()
            if not scope.labels and not scope.fields:
                metadata["remainingItemCount"] = len(objects) - end
            self._unfinished[identity] = objects
            if len(self._unfinished) > _LISTS_KEPT:
                del self._unfinished[next(iter(self._unfinished))]
        return objects[start:end], metadata
