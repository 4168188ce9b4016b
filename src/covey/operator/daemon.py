"""The process shell that the operator and the proxy share: client, logging, health server and signals."""

import asyncio
import logging
import signal
from collections.abc import Callable, Coroutine

import uvloop

from covey.api.errors import CoveyError, Unauthorized
from covey.api.terminal_text import printable
from covey.client.cancelled_connects import ignore_cancelled_connects
from covey.client.http import HttpClient
from covey.client.interface import Client
from covey.client.kubeconfig import RestConfig
from covey.operator.health import Health, serve_health

DaemonMain = Callable[[Client, Health], Coroutine[None, None, None]]


class _PrintableFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


def run_daemon(main: DaemonMain, connection: RestConfig, listen: tuple[str, int] | None) -> None:
    """Run `main` until SIGTERM or SIGINT arrives, or until it fails."""
    handler = logging.StreamHandler()
    handler.setFormatter(_PrintableFormatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    uvloop.run(_run(main, connection, listen))


async def _run(main: DaemonMain, connection: RestConfig, listen: tuple[str, int] | None) -> None:
    async def work() -> None:
        try:
            await main(client, health)
        except Unauthorized as error:  # kube-apiserver's message is only "Unauthorized"
            raise CoveyError(f"cannot log in to {connection.server}: {error}") from None

    ignore_cancelled_connects()
    stopping, health = asyncio.Event(), Health()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    async with HttpClient(connection) as client, serve_health(health, listen), asyncio.TaskGroup() as group:
        working = group.create_task(work())
        await stopping.wait()
        working.cancel()
