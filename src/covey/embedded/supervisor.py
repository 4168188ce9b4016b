"""The process that runs an embedded cluster, until it is told to stop or a part of it fails."""

import asyncio
import gc
import logging
import signal
import socket
from logging.handlers import RotatingFileHandler

import uvloop

from covey.api.errors import CoveyError, root_cause
from covey.embedded.directory import ClusterDirectory
from covey.embedded.launcher_socket import STAY, Report, send_report

log = logging.getLogger(__name__)


def supervise(directory: ClusterDirectory, channel: socket.socket, *, guest: bool) -> int:
    handler = RotatingFileHandler(directory.log, maxBytes=4 << 20, backupCount=1)
    logging.basicConfig(
        level=logging.INFO, handlers=[handler], format="%(asctime)s %(levelname)s %(message)s"
    )
    gc.disable()  # start-up makes almost no garbage
    try:
        uvloop.run(_run_until_stopped(directory, channel, guest))
    except Exception as error:
        log.exception("the cluster stopped")
        send_report(channel, Report(_describe(error, directory)))
        return 1
    return 0


def _describe(error: BaseException, directory: ClusterDirectory) -> str:
    error = root_cause(error)
    if isinstance(error, CoveyError):
        return str(error)
    cause = str(error) or type(error).__name__
    return f"the cluster failed: {cause}. Run `covey doctor`; {directory.log} has more"


async def _run_until_stopped(directory: ClusterDirectory, channel: socket.socket, guest: bool) -> None:
    from covey.embedded.run_cluster import run_cluster

    def on_ready(namespaces: list[int]) -> None:
        send_report(channel, Report(None, namespaces))
        gc.freeze()
        # Most objects die by their counts, so collect less often than by default. Much larger steps would
        # hold up DNS, and leave the cycles of ended pods and connections lying for hours.
        gc.set_threshold(5000, 2, 2)
        gc.enable()

    def on_launcher_message() -> None:
        loop.remove_reader(channel)
        try:
            stay = channel.recv(len(STAY)) == STAY
        except ConnectionError:
            stay = False
        if not stay:
            stopping.set()

    loop, stopping = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(channel, on_launcher_message)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        loop.add_signal_handler(number, stopping.set)
    await run_cluster(directory, on_ready, stopping, guest=guest)
