"""Keeps the encoded items of recent short lists, since many clients list the same thing at once."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from covey.api.selectors import Scope
from covey.apiserver.http.negotiation import ResponseFormat
from covey.store.watch_cache import WatchCache

_MAX_LISTS = 8
_MAX_BYTES = 256 * 1024


class ListKey(NamedTuple):
    cache: WatchCache
    scope: Scope
    output: ResponseFormat
    limit: int

    @property
    def is_cacheable(self) -> bool:
        """A Table shows ages, and a custom object is read through a schema that may change."""
        return self.output.conversion != "Table" and self.output.resource.definition is None


class _Entry(NamedTuple):
    revision: int
    length: int
    items: bytes


class ListCache:
    def __init__(self) -> None:
        self._entries: dict[ListKey, _Entry] = {}

    def get(self, key: ListKey, revision: int) -> bytes | None:
        """The items at `revision`, which is the store's, joined by commas."""
        entry = self._entries.pop(key, None)
        # To check more changes than the list has items would cost more than to build it again.
        if entry is None or key.cache.may_have_changed(key.scope, entry.revision, entry.length):
            return None
        self._entries[key] = entry._replace(revision=revision)
        return entry.items

    def recording(self, key: ListKey, revision: int, items: Iterable[bytes]) -> Iterator[bytes]:
        """Passes on the items of a whole list, and keeps them if they are short."""
        kept, size = [], 0
        for item in items:
            if (size := size + len(item)) <= _MAX_BYTES:
                kept.append(item)
            yield item
        if kept and size <= _MAX_BYTES:
            self._entries[key] = _Entry(revision, len(kept), b",".join(kept))
            if len(self._entries) > _MAX_LISTS:
                del self._entries[next(iter(self._entries))]
