"""The objects of one resource, indexed so that a selected list costs what it returns."""

from collections import OrderedDict
from collections.abc import Iterable

from covey.api.objects import Key, Obj
from covey.api.selectors import EVERYTHING, Scope
from covey.store.index_keys import NAME, NAMESPACE, Axis, Constraint, constraints_of

# Every index slows every write, and clients choose the label keys.
_MAX_INDEXES = 16
_MAX_CONSTRAINTS_TRIED = 4

_Buckets = dict[str | None, dict[Key, None]]  # no bucket is empty


class ObjectIndex:
    def __init__(self) -> None:
        self.objects: dict[Key, Obj] = {}
        self._indexes: OrderedDict[Axis, _Buckets] = OrderedDict()  # each built on first use

    def set(self, key: Key, new: Obj | None) -> None:
        old = self.objects.get(key)
        if new is None:
            del self.objects[key]
        else:
            self.objects[key] = new
        for axis, buckets in self._indexes.items():
            if old is not None:
                before = axis.read(old)
                if new is not None and axis.read(new) == before:
                    continue
                del buckets[before][key]
                if not buckets[before]:
                    del buckets[before]
            if new is not None:
                buckets.setdefault(axis.read(new), {})[key] = None

    def select(self, scope: Scope) -> dict[Key, Obj]:
        objects = self.objects
        if scope == EVERYTHING:
            return dict(objects)
        return {key: obj for key in self._candidates(scope) if scope.matches(obj := objects[key])}

    def _candidates(self, scope: Scope) -> Iterable[Key]:
        constraints = constraints_of(scope)[:_MAX_CONSTRAINTS_TRIED]
        if scope.namespace:
            if constraints and constraints[0].axis == NAME and constraints[0].among:
                key = Key(scope.namespace, constraints[0].values[0] or "")
                return (key,) if key in self.objects else ()
            constraints.append(Constraint(NAMESPACE, True, (scope.namespace,)))
        axis, among, values = min(constraints, key=self._count)
        buckets = self._buckets(axis)
        if among:
            return (key for value in values for key in buckets.get(value, ()))
        return (key for value, keys in buckets.items() if value not in values for key in keys)

    def _count(self, constraint: Constraint) -> int:
        buckets = self._buckets(constraint.axis)
        named = sum(len(buckets.get(value, ())) for value in constraint.values)
        return named if constraint.among else len(self.objects) - named

    def _buckets(self, axis: Axis) -> _Buckets:
        buckets = self._indexes.get(axis)
        if buckets is None:
            buckets = self._indexes[axis] = {}
            for key, obj in self.objects.items():
                buckets.setdefault(axis.read(obj), {})[key] = None
            if len(self._indexes) > _MAX_INDEXES:
                # Fields are few and stay, so that label queries cannot push `spec.clusterIP` out.
                del self._indexes[next((a for a in self._indexes if a.is_label and a != axis), axis)]
                return buckets
        self._indexes.move_to_end(axis)
        return buckets
