"""Stops glibc from hoarding freed memory in a long-lived process. With musl, these functions do nothing."""

import ctypes
import threading
import time

_M_ARENA_MAX = -8
_libc = ctypes.CDLL(None)


def share_one_arena() -> None:
    """Let every thread reuse what another has freed. Call this before any thread starts.

    glibc otherwise gives each thread an arena, which keeps the most that the thread ever needed. That avoids
    waiting for a lock, but Python's threads already take turns.
    """
    if hasattr(_libc, "mallopt"):
        _libc.mallopt(_M_ARENA_MAX, 1)


def start_trimming(every_seconds: float = 20) -> None:
    """Return free pages to the kernel. By itself, glibc returns only those at the end of the heap."""
    if hasattr(_libc, "malloc_trim"):
        threading.Thread(target=_trim, args=(every_seconds,), name="covey-trim", daemon=True).start()


def _trim(every_seconds: float) -> None:
    while True:
        time.sleep(every_seconds)
        _libc.malloc_trim(ctypes.c_size_t(0))
