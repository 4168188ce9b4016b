"""Stops a cluster whose directory was removed or moved, since no command could find it any more."""

import logging
import os
import signal
import threading
import time

from covey.embedded.directory import ClusterDirectory

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.5  # inotify would miss a parent's move, and a user has only 128 instances
_STOP_SECONDS = 10


def start_watchdog(directory: ClusterDirectory, lock: int) -> None:
    threading.Thread(target=_watch, args=(directory, lock), name="covey-watchdog", daemon=True).start()


def _watch(directory: ClusterDirectory, lock: int) -> None:
    while not directory.was_replaced(lock):
        time.sleep(_POLL_SECONDS)
    log.error("stopping, because %s is gone", directory.lock_file)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(_STOP_SECONDS)
    os._exit(1)
