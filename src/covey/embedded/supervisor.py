"""The main process of an embedded cluster. It runs until it is told to stop or a component fails."""

import asyncio
import gc
import logging
import signal
import socket
from logging.handlers import RotatingFileHandler

import uvloop

from covey.api.errors import CoveyError, root_cause
from covey.embedded.directory import ClusterDirectory
from covey.embedded.launcher_socket import DETACH, StartResult, send_start_result

log = logging.getLogger(__name__)


def supervise(directory: ClusterDirectory, launcher: socket.socket, *, with_command: bool) -> int:
    """Set up logging and garbage collection, run the cluster, and return the exit code."""
    handler = RotatingFileHandler(directory.log, maxBytes=4 << 20, backupCount=1)
    logging.basicConfig(
        level=logging.INFO, handlers=[handler], format="%(asctime)s %(levelname)s %(message)s"
    )
    gc.disable()  # start-up makes almost no garbage
    try:
        uvloop.run(_run_until_stopped(directory, launcher, with_command))
    except Exception as error:
        log.exception("the cluster stopped")
        send_start_result(launcher, StartResult(_failure_message(error, directory)))
        return 1
    return 0


def _failure_message(error: BaseException, directory: ClusterDirectory) -> str:
    error = root_cause(error)
    if isinstance(error, CoveyError):
        return str(error)
    cause = str(error) or type(error).__name__
    return f"the cluster failed: {cause}. Run `covey doctor`; {directory.log} has more"


async def _run_until_stopped(
    directory: ClusterDirectory, launcher: socket.socket, with_command: bool
) -> None:
    from covey.embedded.run_cluster import run_cluster

    def on_ready(namespaces: list[int]) -> None:
        send_start_result(launcher, StartResult(None, namespaces))
        gc.freeze()
        # Reference counting frees most objects, so collect less often than by default. Much higher
        # thresholds would pause DNS, and keep the cycles of ended pods and connections for hours.
        gc.set_threshold(5000, 2, 2)
        gc.enable()

    def on_launcher_message() -> None:
        loop.remove_reader(launcher)
        try:
            detached = launcher.recv(len(DETACH)) == DETACH
        except ConnectionError:
            detached = False
        if not detached:
            stopping.set()

    loop, stopping = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(launcher, on_launcher_message)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        loop.add_signal_handler(number, stopping.set)
    await run_cluster(directory, on_ready, stopping, with_command=with_command)
