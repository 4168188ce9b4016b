"""Writes the supervisor's log from a thread, so that a slow disk does not stall the event loop."""

import asyncio
import logging
from logging.handlers import RotatingFileHandler
from pathlib import Path

from covey.linux.threads import ThreadPool

_ROTATE_AT = 4 << 20


class ThreadedLogHandler(logging.Handler):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self._file = RotatingFileHandler(path, maxBytes=_ROTATE_AT, backupCount=1)
        self._file.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
        self._thread = ThreadPool("covey-log")

    def emit(self, record: logging.LogRecord) -> None:
        """Off the loop, it returns once the record is written."""
        job = self._thread.submit(self._file.handle, record)
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            job.result()

    def drain(self) -> None:
        self._thread.submit(self._file.flush).result()
