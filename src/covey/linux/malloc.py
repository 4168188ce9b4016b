"""Tunes the C library's allocator for a long-lived process with many threads."""

import ctypes

_M_ARENA_MAX = -8


def share_one_arena() -> None:
    """Let every thread reuse what another has freed. Call this before any thread starts.

    glibc otherwise gives each thread an arena, which keeps the most that the thread ever needed. That avoids
    waiting for a lock, but Python's threads already take turns. musl has no arenas, and no `mallopt`.
    """
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)
