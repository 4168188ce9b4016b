"""Builds the columns that `kubectl get` prints, and formats the cells that several kinds share."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from covey.api.objects import Obj, dig, parse_time
from covey.api.selectors import Selector

NONE, UNSET, UNKNOWN = "<none>", "<unset>", "<unknown>"


class Column(NamedTuple):
    name: str
    cell: Callable[[Obj, float], Any]  # of an object, at an instant
    priority: int = 0  # above 0, shown only by `-o wide`
    type: str = "string"
    format: str = ""
    description: str = ""

    def definition(self) -> Obj:
        return {name: value for name, value in self._asdict().items() if name != "cell"}

    def wide(self) -> "Column":
        return self._replace(priority=1)


def computed_column(name: str, cell: Callable[[Obj], Any], type: str = "string") -> Column:
    return Column(name, lambda obj, _: cell(obj), type=type)


def field_column(name: str, path: str, default: Any = "") -> Column:
    """Returns a column that shows the value at a dotted path. The default sets the column's type."""
    steps, kind = path.split("."), {bool: "boolean", int: "integer"}.get(type(default), "string")
    return Column(name, lambda obj, _: dig(obj, *steps, default=default), type=kind)


def list_at(obj: Obj, *path: str) -> list[Any]:
    return dig(obj, *path) or []


def join_commas(words: Iterable[str], empty: str = NONE) -> str:
    return ",".join(words) or empty


def join_first_three(words: Sequence[str], empty: str) -> str:
    return join_commas(words[:3], empty) + (f" + {len(words) - 3} more..." if len(words) > 3 else "")


def format_labels(labels: Obj | None) -> str:
    return join_commas(sorted(f"{key}={value}" for key, value in (labels or {}).items()))


def format_label_selector(spec: Obj | None, empty: str = NONE) -> str:
    try:
        return str(Selector.from_spec(spec or {})) or empty
    except (KeyError, ValueError):
        return "<error>"


_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "y": 365 * 86400}
# (below this many seconds, the units shown)
_PRECISION = (
    (2 * 60, "s"),
    (10 * 60, "ms"),
    (3 * 3600, "m"),
    (8 * 3600, "hm"),
    (2 * 86400, "h"),
    (8 * 86400, "dh"),
    (2 * 365 * 86400, "d"),
    (8 * 365 * 86400, "yd"),
)


def duration(span: float) -> str:
    """Formats seconds as `45s`, `5m10s` or `3h`, as upstream's HumanDuration does."""
    if span <= -2:
        return "<invalid>"
    seconds = max(int(span), 0)
    units = next((units for limit, units in _PRECISION if seconds < limit), "y")
    major, minor = units[0], units[1:]
    count, rest = divmod(seconds, _SECONDS[major])
    return f"{count}{major}" + "".join(f"{rest // _SECONDS[u]}{u}" for u in minor if rest >= _SECONDS[u])


def age(timestamp: str | None, now: float) -> str:
    try:
        return duration(now - parse_time(timestamp)) if timestamp else UNKNOWN
    except (ValueError, OverflowError):
        return "<invalid>"


NAME = field_column("Name", "metadata.name")._replace(format="name")
AGE = Column("Age", lambda obj, now: age(obj["metadata"].get("creationTimestamp"), now))
CREATED_AT = field_column("Created At", "metadata.creationTimestamp")._replace(type="date")


def count_column(name: str, *fields: str) -> Column:
    """Returns a column that counts the entries of these top-level fields."""
    return computed_column(name, lambda obj: sum(len(obj.get(field, ())) for field in fields), "integer")


def container_columns(*spec: str) -> list[Column]:
    """Returns the Containers and Images columns for the pod template in the spec at this path."""

    def each(field: str, obj: Obj) -> str:
        return join_commas(
            (c.get(field, "") for c in list_at(obj, *spec, "template", "spec", "containers")), ""
        )

    return [
        computed_column("Containers", lambda obj: each("name", obj)).wide(),
        computed_column("Images", lambda obj: each("image", obj)).wide(),
    ]


def selector_column(*spec: str) -> Column:
    return computed_column("Selector", lambda obj: format_label_selector(dig(obj, *spec, "selector"))).wide()


def ready_replicas(obj: Obj) -> str:
    return f"{dig(obj, 'status', 'readyReplicas', default=0)}/{dig(obj, 'spec', 'replicas', default=0)}"
