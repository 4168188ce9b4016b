"""Writes Kubernetes Events in the background, folding repeats into a count."""

import asyncio
import logging
import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from covey.api.errors import ApiError, Forbidden, NotFound
from covey.api.objects import Key, Obj, format_time, name_of, namespace_of, uid_of
from covey.api.resources import EVENTS
from covey.client.protocol import Client
from covey.reconcile.actions import Record

log = logging.getLogger(__name__)

_REMEMBERED = 4096
_BACKLOG = 10_000
# As upstream's spam filter: a burst for each object and reason, then a trickle.
_BURST = 25
_SECONDS_PER_TOKEN = 300
_T = TypeVar("_T")
_K = TypeVar("_K")


@dataclass(slots=True)
class _Series:
    event: Obj
    stored: bool = False


@dataclass(slots=True)
class _Allowance:
    tokens: float
    at: float


class Recorder:
    def __init__(self, client: Client, now: Callable[[], float]) -> None:
        self._client = client
        self._now = now
        self._series: OrderedDict[tuple[str, ...], _Series] = OrderedDict()
        self._allowances: OrderedDict[tuple[str, ...], _Allowance] = OrderedDict()
        self._unwritten: dict[str, _Series] = {}
        self._has_work = asyncio.Event()

    def record(self, component: str, record: Record) -> None:
        now, uid = self._now(), uid_of(record.obj)
        identity = (uid, record.reason, record.field_path, record.message)
        series = self._series.get(identity)
        if series and record.once:
            self._series.move_to_end(identity)
            return
        # Repeats draw on an allowance of their own, so that they never silence what is new.
        subject = identity if series else (uid, record.reason)
        if len(self._unwritten) >= _BACKLOG or not self._allowed(subject, now):
            return
        if series:
            series.event = {
                **series.event,
                "count": series.event["count"] + 1,
                "lastTimestamp": format_time(now),
            }
        series = _remember(self._series, identity, series or _Series(_event(component, record, now)))
        self._unwritten[name_of(series.event)] = series
        self._has_work.set()

    async def run(self) -> None:
        while True:
            await self._has_work.wait()
            self._has_work.clear()
            batch, self._unwritten = list(self._unwritten.values()), {}
            for start in range(0, len(batch), 64):
                await asyncio.gather(*map(self._write, batch[start : start + 64]))

    def _allowed(self, subject: tuple[str, ...], now: float) -> bool:
        left = _remember(self._allowances, subject, self._allowances.get(subject) or _Allowance(_BURST, now))
        left.tokens, left.at = min(_BURST, left.tokens + (now - left.at) / _SECONDS_PER_TOKEN), now
        if left.tokens < 1:
            return False
        left.tokens -= 1
        return True

    async def _write(self, series: _Series) -> None:
        event = series.event
        try:
            if series.stored:
                try:
                    patch = {"count": event["count"], "lastTimestamp": event["lastTimestamp"]}
                    await self._client.patch(EVENTS, Key(namespace_of(event), name_of(event)), patch)
                    return
                except NotFound:  # it expired
                    pass
            await self._client.create(EVENTS, event)
            series.stored = True
        except (NotFound, Forbidden) as error:  # its namespace is going
            log.debug("dropped an event: %s", error)
        except ApiError as error:
            log.warning("dropped an event: %s", error)


def _remember(recent: OrderedDict[_K, _T], key: _K, value: _T) -> _T:
    recent[key] = value
    recent.move_to_end(key)
    if len(recent) > _REMEMBERED:
        recent.popitem(last=False)
    return value


def _event(component: str, record: Record, now: float) -> Obj:
    obj, stamp = record.obj, format_time(now)
    involved = {
        "kind": obj["kind"],
        "apiVersion": obj["apiVersion"],
        "name": name_of(obj),
        "uid": uid_of(obj),
    }
    if namespace := namespace_of(obj):
        involved["namespace"] = namespace
    if record.field_path:
        involved["fieldPath"] = record.field_path
    name = f"{name_of(obj)[:230].rstrip('.-')}.{time.time_ns():x}"
    return {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": name, "namespace": namespace or "default"},
        "involvedObject": involved,
        "reason": record.reason,
        "message": record.message[:4096],
        "type": "Warning" if record.warning else "Normal",
        "source": {"component": component},
        "reportingComponent": component,
        "firstTimestamp": stamp,
        "lastTimestamp": stamp,
        "count": 1,
    }
