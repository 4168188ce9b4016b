"""The main process of an embedded cluster. It runs until it is told to stop or a component fails."""

import asyncio
import gc
import logging
import os
import signal
import socket
import sys
from contextlib import ExitStack, suppress
from importlib import import_module

import uvloop

from covey.api.errors import CoveyError, root_cause
from covey.client.cancelled_connects import ignore_cancelled_connects
from covey.embedded.directory import ClusterDirectory
from covey.embedded.early_credentials import issuing_credentials
from covey.embedded.launcher_socket import StartResult, receive_detach, send_start_result
from covey.embedded.log_handler import ThreadedLogHandler
from covey.embedded.watchdog import start_watchdog
from covey.linux.malloc import share_one_arena, start_trimming

log = logging.getLogger(__name__)

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


def supervise(directory: ClusterDirectory, launcher: socket.socket, lock: int, *, with_command: bool) -> int:
    """Set up logging and garbage collection, run the cluster, and return the exit code.

    The caller has blocked the stop signals, so that one that comes early is not lost.
    """
    gc.disable()  # start-up makes almost no garbage
    share_one_arena()
    with issuing_credentials(directory.path), suppress(Exception):  # the same error is reported below
        import_aiohttp()
        import_module("covey.embedded.run_cluster")
    handler = ThreadedLogHandler(directory.log)
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    sys.setswitchinterval(0.0005)  # by default, a busy thread keeps the event loop waiting 5 ms for the GIL
    start_watchdog(directory, lock)
    start_trimming()
    try:
        uvloop.run(_run_until_stopped(directory, launcher, with_command))
    except Exception as error:
        log.exception("the cluster stopped")
        send_start_result(launcher, StartResult(_failure_message(error, directory)))
        return 1
    handler.drain()
    return 0


def import_aiohttp() -> None:
    """On import it reads the host's authorities twice, for default TLS contexts that covey never uses.

    That takes longer than the rest of the import. Call this before any thread starts.
    """
    before = os.environ.get("SSL_CERT_FILE")
    os.environ["SSL_CERT_FILE"] = os.devnull
    try:
        import aiohttp  # noqa: F401
    finally:
        if before is None:
            del os.environ["SSL_CERT_FILE"]
        else:
            os.environ["SSL_CERT_FILE"] = before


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
        if (wanted := receive_detach(launcher)) is None:
            stop()
        else:
            held.callback(os.close, wanted)

    def stop() -> None:
        stopping.set()
        held.close()  # from now on, `up` waits for this cluster to end

    ignore_cancelled_connects()  # to webhooks
    held = ExitStack()
    loop, stopping = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(launcher, on_launcher_message)
    for number in _STOP_SIGNALS:
        loop.add_signal_handler(number, stop)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
    await run_cluster(directory, on_ready, stopping, with_command=with_command)
