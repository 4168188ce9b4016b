"""Starts the process that runs CEL on first use, sends it jobs, and ends it once it is idle."""

import asyncio
import subprocess
import sys
from contextlib import suppress
from typing import Any

import orjson

from covey.api.errors import CoveyError
from covey.apiserver.cel.limits import CPU_SECONDS, MEMORY_BYTES
from covey.linux.threads import ThreadPool

_IDLE_SECONDS = 30


class LimitExceeded(CoveyError):
    pass


class CelProcess:
    def __init__(self) -> None:
        self._thread = ThreadPool("cel")
        self._worker: subprocess.Popen[bytes] | None = None
        self._idle: asyncio.TimerHandle | None = None

    async def run(self, job: str, **arguments: Any) -> Any:
        """`job` is a name in `worker.py`. The arguments must not change meanwhile."""
        if self._idle:
            self._idle.cancel()
        self._idle = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._thread.submit, self._stop)
        return await self._thread.run(self._exchange, job, arguments)

    async def aclose(self) -> None:
        if self._idle:
            self._idle.cancel()
            await self._thread.run(self._stop)

    def _exchange(self, job: str, arguments: dict[str, Any]) -> Any:
        if self._worker is None or self._worker.poll() is not None:
            command = [sys.executable, "-P", "-m", "covey.apiserver.cel.worker"]
            self._worker = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._worker.stdin
        assert self._worker.stdout
        with suppress(BrokenPipeError):
            self._worker.stdin.write(orjson.dumps([job, arguments], option=orjson.OPT_APPEND_NEWLINE))
            self._worker.stdin.flush()
        if (answer := self._worker.stdout.readline()).endswith(b"\n"):
            return orjson.loads(answer)
        self._stop()
        raise LimitExceeded(
            f"CEL evaluation was stopped: covey allows it {CPU_SECONDS} s of CPU and {MEMORY_BYTES >> 20} MiB"
        )

    def _stop(self) -> None:
        if worker := self._worker:
            self._worker = None
            with suppress(BrokenPipeError), worker:
                worker.kill()
