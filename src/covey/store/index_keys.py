"""Puts label selectors and field selectors in one form, by which objects and watchers are indexed."""

from typing import NamedTuple

from covey.api.objects import Obj, labels_of
from covey.api.selectors import Op, Scope, field_value


class IndexKey(NamedTuple):
    """A label key or a field path."""

    is_label: bool
    name: str

    def value_of(self, obj: Obj) -> str | None:
        """The object's value for this key, or None for a missing label."""
        return labels_of(obj).get(self.name) if self.is_label else field_value(obj, self.name)


NAME = IndexKey(False, "metadata.name")
NAMESPACE = IndexKey(False, "metadata.namespace")


class Requirement(NamedTuple):
    """One selector term: the key's value is in `values` or, if `is_in` is false, is not."""

    index_key: IndexKey
    is_in: bool
    values: tuple[str | None, ...]


def requirements_of(scope: Scope) -> list[Requirement]:
    """The terms of the scope's selectors, with those likely to match the fewest objects first."""
    found = [Requirement(IndexKey(False, t.field), t.equal, (t.value,)) for t in scope.fields.terms]
    for key, op, values in scope.labels.requirements:
        if op is Op.IN or op is Op.NOT_IN:
            found.append(Requirement(IndexKey(True, key), op is Op.IN, values))
        else:
            found.append(Requirement(IndexKey(True, key), op is Op.ABSENT, (None,)))
    return sorted(found, key=lambda r: (not r.is_in or None in r.values, r.index_key != NAME))
