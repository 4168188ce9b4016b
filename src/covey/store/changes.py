"""One write, and how each watcher sees it."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from covey.api.objects import Key, Obj, with_metadata
from covey.api.selectors import Scope
from covey.api.verbs import EventType

_SEEN_AS = {  # (the scope matched before, it matches now)
    (False, False): None,
    (False, True): EventType.ADDED,
    (True, True): EventType.MODIFIED,
    (True, False): EventType.DELETED,
}


@dataclass(frozen=True, slots=True)
class Event:
    kind: EventType
    obj: Obj
    #: The bytes for each wire format, made by the first watcher that needs them.
    frames: dict[Hashable, bytes] = field(default_factory=dict, compare=False)


@dataclass(slots=True, eq=False)
class Change:
    resource_id: str
    key: Key
    revision: int
    old: Obj | None
    new: Obj | None
    size: int = 0  # of the encoded object
    at: float = 0  # on a monotonic clock

    def seen_as(self, scope: Scope) -> EventType | None:
        before = self.old is not None and scope.matches(self.old)
        return _SEEN_AS[before, self.new is not None and scope.matches(self.new)]

    def event(self, kind: EventType) -> Event:
        """An object that leaves a scope is shown with its old body and the new revision."""
        obj = self.old if kind is EventType.DELETED else self.new
        assert obj is not None
        if kind is EventType.DELETED:
            obj = with_metadata(obj, resourceVersion=str(self.revision))
        return Event(kind, obj)
