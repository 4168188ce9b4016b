"""Writes Events in the background, and counts repeats instead of writing them anew."""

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
from covey.client.interface import Client
from covey.reconcile.actions import RecordEvent

log = logging.getLogger(__name__)

_CACHE_SIZE = 4096
_MAX_UNWRITTEN = 10_000
# As in client-go's EventSourceObjectSpamFilter: a token bucket for each object and reason.
_BURST = 25
_SECONDS_PER_TOKEN = 300
_T = TypeVar("_T")
_K = TypeVar("_K")


@dataclass(slots=True)
class _EventSeries:
    """An Event and its repeats. `stored` is true once the server has it."""

    event: Obj
    stored: bool = False


@dataclass(slots=True)
class _TokenBucket:
    tokens: float
    refilled_at: float


class EventRecorder:
    """The counterpart of client-go's `EventRecorder` and `EventCorrelator`."""

    def __init__(self, client: Client, now: Callable[[], float]) -> None:
        self._client = client
        self._now = now
        self._series: OrderedDict[tuple[str, ...], _EventSeries] = OrderedDict()
        self._buckets: OrderedDict[tuple[str, ...], _TokenBucket] = OrderedDict()
        self._unwritten: dict[str, _EventSeries] = {}
        self._has_work = asyncio.Event()

    def record(self, component: str, record: RecordEvent) -> None:
        """Queue an Event without waiting. It is dropped if the spam filter refuses it or the queue is
        full."""
        now, uid = self._now(), uid_of(record.obj)
        series_key = (uid, record.reason, record.field_path, record.message)
        series = self._series.get(series_key)
        if series and record.once:
            self._series.move_to_end(series_key)
            return
        # Repeats have a bucket of their own, so that they never crowd out a new message.
        bucket_key = series_key if series else (uid, record.reason)
        if len(self._unwritten) >= _MAX_UNWRITTEN or not self._take_token(bucket_key, now):
            return
        if series:
            series.event = {
                **series.event,
                "count": series.event["count"] + 1,
                "lastTimestamp": format_time(now),
            }
        series = _put_in_lru(
            self._series, series_key, series or _EventSeries(_new_event(component, record, now))
        )
        self._unwritten[name_of(series.event)] = series
        self._has_work.set()

    async def run(self) -> None:
        while True:
            await self._has_work.wait()
            self._has_work.clear()
            batch, self._unwritten = list(self._unwritten.values()), {}
            for start in range(0, len(batch), 64):
                await asyncio.gather(*map(self._write, batch[start : start + 64]))

    def _take_token(self, bucket_key: tuple[str, ...], now: float) -> bool:
        bucket = _put_in_lru(
            self._buckets, bucket_key, self._buckets.get(bucket_key) or _TokenBucket(_BURST, now)
        )
        bucket.tokens = min(_BURST, bucket.tokens + (now - bucket.refilled_at) / _SECONDS_PER_TOKEN)
        bucket.refilled_at = now
        if bucket.tokens < 1:
            return False
        bucket.tokens -= 1
        return True

    async def _write(self, series: _EventSeries) -> None:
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
        except (NotFound, Forbidden) as error:  # its namespace is being deleted
            log.debug("dropped an event: %s", error)
        except ApiError as error:
            log.warning("dropped an event: %s", error)


def _put_in_lru(cache: OrderedDict[_K, _T], key: _K, value: _T) -> _T:
    cache[key] = value
    cache.move_to_end(key)
    if len(cache) > _CACHE_SIZE:
        cache.popitem(last=False)
    return value


def _new_event(component: str, record: RecordEvent, now: float) -> Obj:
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
