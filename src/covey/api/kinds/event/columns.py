"""The columns that `kubectl get` prints for the Event kind."""

from typing import Any

from covey.api.columns import NAME, Column, age, computed_column, field_column
from covey.api.objects import Obj, dig


def _first(event: Obj, *paths: str) -> Any:
    """Returns the first of these fields that is set. Events have older and newer fields for the same fact."""
    return next(filter(None, (dig(event, *path.split(".")) for path in paths)), "")


_FIRST_SEEN = ("firstTimestamp", "eventTime")
_LAST_SEEN = ("series.lastObservedTime", "lastTimestamp", *_FIRST_SEEN)


def _event_object(event: Obj) -> str:
    about = event.get("involvedObject", {})
    return "/".join(filter(None, (about.get("kind", "").lower(), about.get("name"))))


def _event_source(event: Obj) -> str:
    who = _first(event, "source.component", "reportingComponent")
    where = _first(event, "source.host", "reportingInstance")
    return f"{who}, {where}" if where else str(who)


COLUMNS = [
    Column("Last Seen", lambda event, now: age(_first(event, *_LAST_SEEN), now)),
    field_column("Type", "type"),
    field_column("Reason", "reason"),
    computed_column("Object", _event_object),
    field_column("Subobject", "involvedObject.fieldPath").wide(),
    computed_column("Source", _event_source).wide(),
    computed_column("Message", lambda event: event.get("message", "").strip()),
    Column("First Seen", lambda event, now: age(_first(event, *_FIRST_SEEN), now)).wide(),
    computed_column("Count", lambda event: _first(event, "series.count", "count") or 1).wide(),
    NAME.wide(),
]
