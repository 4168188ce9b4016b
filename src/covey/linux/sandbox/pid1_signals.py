"""Detects a signal that the kernel would drop because its target is PID 1 and has no handler for it."""

import asyncio
import signal
from collections.abc import Callable
from pathlib import Path

from covey.linux.threads import ThreadPool

_HARMLESS = {
    *(signal.SIGCHLD, signal.SIGCONT, signal.SIGURG, signal.SIGWINCH),
    *(signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU),
}
_CHECKS, _SECONDS_BETWEEN_CHECKS = 4, 0.01
_READER = ThreadPool("signals")


async def pid1_would_ignore(pid: int, number: int, freeze: Callable[[bool], None]) -> bool:
    """Whether the signal would end any other process, and do nothing to this one. If in doubt, False."""
    if number in _HARMLESS:
        return False
    try:
        # Check several times, since a shell blocks every signal while it forks.
        for _ in range(_CHECKS):
            if _is_in(await _READER.run(_status, pid), number, "SigCgt", "SigIgn"):
                return False
            status = await _frozen_status(pid, freeze)
            if status and not _is_in(status, number, "SigCgt", "SigIgn", "SigBlk"):
                return True
            await asyncio.sleep(_SECONDS_BETWEEN_CHECKS)
    except OSError:  # it has ended
        pass
    return False


async def _frozen_status(pid: int, freeze: Callable[[bool], None]) -> dict[str, str] | None:
    """Reads the status while the process is stopped.

    An init such as tini shows no blocked signals while it is in sigwait(), and stopping it ends that call.
    """
    freeze(True)
    try:
        for attempt in range(7):
            await asyncio.sleep(0.001 * 2**attempt)
            if (status := await _READER.run(_status, pid))["State"].startswith("T"):
                return status
        return None
    finally:
        freeze(False)


def _status(pid: int) -> dict[str, str]:
    lines = Path(f"/proc/{pid}/status").read_text(errors="replace").split("\n")
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def _is_in(status: dict[str, str], number: int, *masks: str) -> bool:
    return any(int(status[mask], 16) >> (number - 1) & 1 for mask in masks)
