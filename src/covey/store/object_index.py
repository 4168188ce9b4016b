"""The objects of one resource, indexed so that a list with a selector reads few objects besides those that
match. Upstream's counterpart is the watch cache's indexer."""

from collections import OrderedDict
from collections.abc import Iterable

from covey.api.objects import Key, Obj
from covey.api.selectors import EVERYTHING, Scope
from covey.store.index_keys import NAME, NAMESPACE, IndexKey, Requirement, requirements_of

# Every index slows every write, and clients choose the label keys.
_MAX_INDEXES = 16
_MAX_REQUIREMENTS_TRIED = 4

_Buckets = dict[str | None, dict[Key, None]]  # no bucket is empty


class ObjectIndex:
    def __init__(self) -> None:
        self.objects: dict[Key, Obj] = {}
        self._indexes: OrderedDict[IndexKey, _Buckets] = OrderedDict()  # each built on first use

    def set(self, key: Key, new: Obj | None) -> None:
        """Store an object, or remove it if `new` is None, and update every index."""
        old = self.objects.get(key)
        if new is None:
            del self.objects[key]
        else:
            self.objects[key] = new
        for index_key, buckets in self._indexes.items():
            if old is not None:
                before = index_key.value_of(old)
                if new is not None and index_key.value_of(new) == before:
                    continue
                del buckets[before][key]
                if not buckets[before]:
                    del buckets[before]
            if new is not None:
                buckets.setdefault(index_key.value_of(new), {})[key] = None

    def select(self, scope: Scope) -> dict[Key, Obj]:
        objects = self.objects
        if scope == EVERYTHING:
            return dict(objects)
        return {key: obj for key in self._candidates(scope) if scope.matches(obj := objects[key])}

    def _candidates(self, scope: Scope) -> Iterable[Key]:
        """The keys that meet the scope's most selective requirement."""
        wanted = requirements_of(scope)[:_MAX_REQUIREMENTS_TRIED]
        if scope.namespace:
            if wanted and wanted[0].index_key == NAME and wanted[0].is_in:
                key = Key(scope.namespace, wanted[0].values[0] or "")
                return (key,) if key in self.objects else ()
            wanted.append(Requirement(NAMESPACE, True, (scope.namespace,)))
        index_key, is_in, values = min(wanted, key=self._count)
        buckets = self._buckets(index_key)
        if is_in:
            return (key for value in values for key in buckets.get(value, ()))
        return (key for value, keys in buckets.items() if value not in values for key in keys)

    def _count(self, requirement: Requirement) -> int:
        """How many objects meet the requirement."""
        buckets = self._buckets(requirement.index_key)
        named = sum(len(buckets.get(value, ())) for value in requirement.values)
        return named if requirement.is_in else len(self.objects) - named

    def _buckets(self, index_key: IndexKey) -> _Buckets:
        """The index for a label or field, which is built if it does not exist."""
        buckets = self._indexes.get(index_key)
        if buckets is None:
            buckets = self._indexes[index_key] = {}
            for key, obj in self.objects.items():
                buckets.setdefault(index_key.value_of(obj), {})[key] = None
            if len(self._indexes) > _MAX_INDEXES:
                # Only label indexes are evicted, so that label queries cannot push `spec.clusterIP` out.
                evictable = (other for other in self._indexes if other.is_label and other != index_key)
                del self._indexes[next(evictable, index_key)]
                return buckets
        self._indexes.move_to_end(index_key)
        return buckets
