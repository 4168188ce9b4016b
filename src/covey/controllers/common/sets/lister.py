"""Reads the objects in a set's namespace by name, like a client-go Lister."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Protocol

from covey.api.objects import Obj, name_of, uid_of
from covey.api.resources import Resource
from covey.controllers.common.sets.ordinals import parent_name_of


class Lister(Protocol):
    def get(self, resource: Resource, name: str) -> Obj | None: ...

    def list_by_parent(self, resource: Resource, parent: str) -> Sequence[Obj]:
        """Returns the objects named `<parent>-<suffix>`, where the suffix has no dash."""

    def list_by_owner(self, resource: Resource, owner: Obj) -> Sequence[Obj]:
        """Returns the objects that have an owner reference to `owner`."""


class StaticLister:
    """A `Lister` over a fixed list, which holds one namespace's objects and the nodes."""

    def __init__(self, objects: Iterable[Obj]) -> None:
        self._by_parent: dict[tuple[str, str], dict[str, Obj]] = defaultdict(dict)
        self._by_owner: dict[tuple[str, str], list[Obj]] = defaultdict(list)
        for obj in objects:
            for owner in obj["metadata"].get("ownerReferences") or ():
                self._by_owner[obj["kind"], owner["uid"]].append(obj)
            self._by_parent[obj["kind"], parent_name_of(name_of(obj))][name_of(obj)] = obj

    def get(self, resource: Resource, name: str) -> Obj | None:
        return self._by_parent[resource.kind, parent_name_of(name)].get(name)

    def list_by_parent(self, resource: Resource, parent: str) -> Sequence[Obj]:
        return list(self._by_parent[resource.kind, parent].values())

    def list_by_owner(self, resource: Resource, owner: Obj) -> Sequence[Obj]:
        return self._by_owner[resource.kind, uid_of(owner)]


class CountingLister:
    """Counts the objects that are read through another `Lister`."""

    def __init__(self, lister: Lister) -> None:
        self._lister = lister
        self.reads = 0

    def get(self, resource: Resource, name: str) -> Obj | None:
        self.reads += 1
        return self._lister.get(resource, name)

    def list_by_parent(self, resource: Resource, parent: str) -> Sequence[Obj]:
        return self._count(self._lister.list_by_parent(resource, parent))

    def list_by_owner(self, resource: Resource, owner: Obj) -> Sequence[Obj]:
        return self._count(self._lister.list_by_owner(resource, owner))

    def _count(self, objects: Sequence[Obj]) -> Sequence[Obj]:
        self.reads += len(objects)
        return objects
