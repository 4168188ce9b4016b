"""Serves `/metrics`. A request only increments plain counters, and prometheus_client is imported at the first
scrape."""

from bisect import bisect_left
from collections import Counter, defaultdict
from itertools import accumulate

from covey.linux.threads import ThreadPool
from covey.store.store import Store

_BUCKET_BOUNDS = (0.001, 0.005, 0.025, 0.1, 0.5, 2.5)
_LONG_RUNNING_VERBS = ("watch", "connect")
_PROC_READER = ThreadPool("metrics")


class Metrics:
    def __init__(self) -> None:
        self._requests: Counter[tuple[str, str, int]] = Counter()
        self._buckets: defaultdict[str, list[int]] = defaultdict(lambda: [0] * (len(_BUCKET_BOUNDS) + 1))
        self._seconds: defaultdict[str, float] = defaultdict(float)

    def observe(self, verb: str, resource_id: str, code: int, seconds: float) -> None:
        self._requests[verb, resource_id, code] += 1
        if verb not in _LONG_RUNNING_VERBS:
            self._buckets[verb][bisect_left(_BUCKET_BOUNDS, seconds)] += 1
            self._seconds[verb] += seconds

    async def render(self, store: Store, terminated_watchers: int) -> bytes:
        from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
        from prometheus_client.core import CounterMetricFamily as Total
        from prometheus_client.core import GaugeMetricFamily as Gauge
        from prometheus_client.core import HistogramMetricFamily as Histogram
        from prometheus_client.core import Metric

        process = await _PROC_READER.run(lambda: ProcessCollector(registry=None).collect())
        requests = Total("apiserver_request", "Answered requests", labels=("verb", "resource", "code"))
        for (verb, resource_id, code), count in self._requests.items():
            requests.add_metric((verb.upper(), resource_id, str(code)), count)
        durations = Histogram("apiserver_request_duration_seconds", "Time to answer", labels=("verb",))
        for verb, counts in self._buckets.items():
            buckets = list(zip((*map(str, _BUCKET_BOUNDS), "+Inf"), accumulate(counts), strict=True))
            durations.add_metric((verb.upper(),), buckets, self._seconds[verb])
        objects = Gauge("apiserver_storage_objects", "Stored objects", labels=("resource",))
        watchers = Gauge(
            "apiserver_registered_watchers", "Open watches, covey's own too", labels=("resource",)
        )
        groups = Gauge("covey_watch_selectors", "Distinct selectors being watched", labels=("resource",))
        for resource_id, cache in store.caches.items():
            grouped = cache.watchers.groups()
            objects.add_metric((resource_id,), len(cache.objects))
            watchers.add_metric((resource_id,), sum(map(len, grouped)))
            groups.add_metric((resource_id,), len(grouped))
        dropped = Total(
            "apiserver_terminated_watchers", "Watchers disconnected for not reading", terminated_watchers
        )
        commits = Total("covey_store_commits", "Synced transactions", store.commits)
        revision = Gauge("covey_store_revision", "The last committed resourceVersion", store.revision)

        class Collector:
            def collect(self) -> list[Metric]:
                return [*process, requests, durations, objects, watchers, groups, dropped, commits, revision]

        registry = CollectorRegistry()
        registry.register(Collector())
        return generate_latest(registry)
