"""Reads the objects in a set's namespace by name, like a client-go Lister."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Protocol

from covey.api.objects import Obj, name_of
from covey.api.resources import Resource
from covey.controllers.common.sets.ordinals import parent_name_of


class Lister(Protocol):
    def get(self, resource: Resource, name: str) -> Obj | None: ...

    def list_by_parent(self, resource: Resource, parent: str) -> Sequence[Obj]:
        """Returns the objects named `<parent>-<suffix>`, where the suffix has no dash."""


class StaticLister:
    """A `Lister` over a fixed list, which holds one namespace's objects and the nodes."""

    def __init__(self, objects: Iterable[Obj]) -> None:
        self._by_parent: dict[tuple[str, str], dict[str, Obj]] = defaultdict(dict)
        for obj in objects:
            self._by_parent[obj["kind"], parent_name_of(name_of(obj))][name_of(obj)] = obj

    def get(self, resource: Resource, name: str) -> Obj | None:
        return self._by_parent[resource.kind, parent_name_of(name)].get(name)

    def list_by_parent(self, resource: Resource, parent: str) -> Sequence[Obj]:
        return list(self._by_parent[resource.kind, parent].values())
