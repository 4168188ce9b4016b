"""A CronJob's schedule. The syntax and its messages are Kubernetes'; cronsim walks the calendar."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from functools import cache, lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError

_DESCRIPTORS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_DURATION_PART = re.compile(r"([0-9]{1,12}(?:\.[0-9]*)?|\.[0-9]+)(ns|us|µs|ms|s|m|h)")
_DURATION = re.compile(f"(?:{_DURATION_PART.pattern})+")


class _Field(NamedTuple):
    low: int
    high: int
    names: str = ""


_FIELDS = (
    _Field(0, 59),
    _Field(0, 23),
    _Field(1, 31),
    _Field(1, 12, "jan feb mar apr may jun jul aug sep oct nov dec"),
    _Field(0, 6, "sun mon tue wed thu fri sat"),
)


@dataclass(frozen=True, slots=True)
class Interval:
    """`@every DURATION`, which counts from the last run."""

    seconds: int

    def first_after(self, after: float) -> float | None:
        return int(after) + self.seconds

    def last_between(self, after: float, now: float) -> float | None:
        runs = (now - int(after)) // self.seconds
        return int(after) + runs * self.seconds if runs > 0 else None


@dataclass(frozen=True, slots=True)
class Calendar:
    minutes: frozenset[int]
    #: Each has `*` for its minute. cronsim then follows the wall clock through a change of summer time,
    #: as Kubernetes does: a skipped time never runs, and a repeated one runs twice.
    expressions: tuple[str, ...]
    zone: tzinfo

    def first_after(self, after: float) -> float | None:
        return min(self._nearest(after, reverse=False), default=None)

    def last_between(self, after: float, now: float) -> float | None:
        last = max(self._nearest(int(now) + 1, reverse=True), default=after)
        return last if last > after else None

    def _nearest(self, start: float, *, reverse: bool) -> Iterator[float]:
        for expression in self.expressions if self.minutes else ():
            try:
                times = CronSim(expression, datetime.fromtimestamp(start, self.zone), reverse=reverse)
            except CronSimError:  # a date such as February 30th, which Kubernetes accepts
                continue
            if found := next((time for time in times if time.minute in self.minutes), None):
                yield found.timestamp()


Schedule = Interval | Calendar


@lru_cache(maxsize=1024)
def parse_schedule(text: str, time_zone: str = "") -> Schedule:
    """Raises ValueError. With no time zone, times are UTC, as in a control plane's container."""
    if text.startswith("@every "):
        return Interval(max(1, int(_duration(text))))
    if text.startswith("@") and text not in _DESCRIPTORS:
        raise ValueError(f"unrecognized descriptor: {text}")
    words = _DESCRIPTORS.get(text, text).split()
    if len(words) != len(_FIELDS):
        raise ValueError(f"expected exactly 5 fields, found {len(words)}: [{' '.join(words)}]")
    minutes, *others = (_values(word, field) for word, field in zip(words, _FIELDS, strict=True))
    hours, days, months, weekdays = (",".join(map(str, sorted(values))) for values in others)
    if _is_any(words[2]) or _is_any(words[4]):
        dates = [(days, "*")] if _is_any(words[4]) else [("*", weekdays)]
    else:
        dates = [(days, "*"), ("*", weekdays)]  # either will do
    expressions = tuple(f"* {hours} {day} {months} {weekday}" for day, weekday in dates)
    return Calendar(minutes, expressions, load_zone(time_zone) if time_zone else UTC)


@cache
def load_zone(name: str) -> ZoneInfo:
    """Reads each zone's small file once."""
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"unknown time zone {name}") from None


def _duration(schedule: str) -> float:
    text = schedule.removeprefix("@every ")
    if text != "0" and not _DURATION.fullmatch(text):
        raise ValueError(f'failed to parse duration {schedule}: time: invalid duration "{text}"')
    return sum(float(count) * _SECONDS[unit] for count, unit in _DURATION_PART.findall(text))


def _is_any(word: str) -> bool:
    return any(part in ("*", "?", "*/1", "?/1") for part in word.split(","))


def _values(word: str, field: _Field) -> frozenset[int]:
    return frozenset(value for part in word.split(",") if part for value in _range(part, field))


def _range(part: str, field: _Field) -> range:
    span, *steps = part.split("/")
    ends = span.split("-")
    if ends[0] in ("*", "?"):
        low, high = field.low, field.high
    else:
        low = _number(ends[0], field)
        if len(ends) > 2:
            raise ValueError(f"too many hyphens: {part}")
        high = _number(ends[1], field) if ends[1:] else field.high if steps else low
    if len(steps) > 1:
        raise ValueError(f"too many slashes: {part}")
    step = _number(steps[0], _FIELDS[0]) if steps else 1
    if low < field.low:
        raise ValueError(f"beginning of range ({low}) below minimum ({field.low}): {part}")
    if high > field.high:
        raise ValueError(f"end of range ({high}) above maximum ({field.high}): {part}")
    if low > high:
        raise ValueError(f"beginning of range ({low}) beyond end of range ({high}): {part}")
    if step == 0:
        raise ValueError(f"step of range should be a positive number: {part}")
    return range(low, high + 1, step)


def _number(text: str, field: _Field) -> int:
    if text.lower() in (names := field.names.split()):
        return field.low + names.index(text.lower())
    if not re.fullmatch(r"\+?[0-9]{1,18}", text):
        raise ValueError(f'failed to parse int from {text}: strconv.Atoi: parsing "{text}": invalid syntax')
    return int(text)
