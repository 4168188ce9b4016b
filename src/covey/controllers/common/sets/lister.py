"""The objects in a set's namespace, read by name."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Protocol

from covey.api.objects import Obj, name_of
from covey.api.resources import Resource
from covey.controllers.common.sets.ordinals import stem_of


class Lister(Protocol):
    def get(self, resource: Resource, name: str) -> Obj | None: ...

    def named_after(self, resource: Resource, stem: str) -> Sequence[Obj]:
        """The objects named `<stem>-<one more word>`."""


class StaticLister:
    """Surroundings made of listed objects: one namespace's, and nodes."""

    def __init__(self, objects: Iterable[Obj]) -> None:
        self._by_stem: dict[tuple[str, str], dict[str, Obj]] = defaultdict(dict)
        for obj in objects:
            self._by_stem[obj["kind"], stem_of(name_of(obj))][name_of(obj)] = obj

    def get(self, resource: Resource, name: str) -> Obj | None:
        return self._by_stem[resource.kind, stem_of(name)].get(name)

    def named_after(self, resource: Resource, stem: str) -> Sequence[Obj]:
        return list(self._by_stem[resource.kind, stem].values())
