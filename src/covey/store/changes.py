"""One write to the store, and the watch event that each watcher gets for it."""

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
class WatchEvent:
    """What a watcher receives. All watchers that get the same event type for a change share one."""

    kind: EventType
    obj: Obj
    #: The bytes for each wire format, made by the first watcher that needs them.
    frames: dict[Hashable, bytes] = field(default_factory=dict, compare=False)


@dataclass(slots=True, eq=False)
class Change:
    """One create, update or delete, with the object before and after. Upstream's is `watchCacheEvent`."""

    resource_id: str
    key: Key
    revision: int
    old: Obj | None
    new: Obj | None
    size: int = 0  # of the encoded object, in bytes
    at: float = 0  # when it was staged, on a monotonic clock

    def seen_as(self, scope: Scope) -> EventType | None:
        """The event type that a watcher of `scope` gets, or None if the change does not concern it."""
        before = self.old is not None and scope.matches(self.old)
        return _SEEN_AS[before, self.new is not None and scope.matches(self.new)]

    def event(self, kind: EventType) -> WatchEvent:
        """The event to deliver. A DELETED event carries the old object with the new resourceVersion."""
        obj = self.old if kind is EventType.DELETED else self.new
        assert obj is not None
        if kind is EventType.DELETED:
            obj = with_metadata(obj, resourceVersion=str(self.revision))
        return WatchEvent(kind, obj)
