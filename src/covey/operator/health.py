"""Serves /healthz, /readyz and /metrics for the operator and the proxy."""

import logging
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from covey.api.errors import CoveyError
from covey.reconcile.context import Context

log = logging.getLogger(__name__)


class Health(logging.Handler):
    """The state behind /readyz and /metrics.

    It is also a log handler that counts warnings and errors, so every retried failure shows in a metric.
    """

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.ready = False
        self.is_leading: Callable[[], bool] | None = None
        #: The context of the running controllers, or None while an operator is not the leader.
        self.context: Context | None = None
        self._problems = Counter({"warning": 0, "error": 0})

    def emit(self, record: logging.LogRecord) -> None:
        self._problems["warning" if record.levelno < logging.ERROR else "error"] += 1

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("covey_ready", "1 while /readyz passes", self.ready)
        if self.is_leading:
            yield GaugeMetricFamily("covey_leader", "1 while this operator leads", self.is_leading())
        problems = CounterMetricFamily("covey_problems", "Failures logged", labels=("level",))
        for level, count in self._problems.items():
            problems.add_metric((level,), count)
        yield problems
        if self.context:
            yield from _controller_metrics(self.context)


def _controller_metrics(context: Context) -> Iterator[Metric]:
    reconcile_counts = CounterMetricFamily("covey_reconcile", "Passes", labels=("controller", "result"))
    for labels, count in context.reconcile_counts.items():
        reconcile_counts.add_metric(labels, count)
    cached = GaugeMetricFamily("covey_cached_objects", "Objects held in memory", labels=("resource",))
    for resource, count in context.informers.sizes().items():
        cached.add_metric((resource.id,), count)
    yield from (reconcile_counts, cached)


@asynccontextmanager
async def serve_health(health: Health, address: tuple[str, int] | None) -> AsyncIterator[None]:
    """Serve `health` during the block, if there is an address. An empty host means every interface."""
    if address is None:
        yield
        return
    runner = web.AppRunner(_application(health), access_log=None, shutdown_timeout=1)
    await runner.setup()
    logging.getLogger("covey").addHandler(health)
    try:
        host, port = address
        try:
            await web.TCPSite(runner, host or None, port).start()
        except OSError as error:
            raise CoveyError(f"cannot listen on {host}:{port}: {error.strerror or error}") from None
        log.info("serving health and metrics on port %d", runner.addresses[0][1])
        yield
    finally:
        logging.getLogger("covey").removeHandler(health)
        await runner.cleanup()


def _application(health: Health) -> web.Application:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(health)

    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        return web.Response(text="ok\n") if health.ready else web.Response(text="starting\n", status=503)

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(registry), headers={"Content-Type": CONTENT_TYPE_LATEST})

    application = web.Application()
    application.add_routes(web.get(f"/{page.__name__}", page) for page in (healthz, readyz, metrics))
    return application
