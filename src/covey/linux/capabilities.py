"""Reads and limits the calling thread's capabilities. Each thread has sets of its own."""

import ctypes
import os
from enum import IntFlag

_VERSION_3 = 0x20080522
_PR_CAP_AMBIENT, _AMBIENT_RAISE = 47, 2
_libc = ctypes.CDLL(None, use_errno=True)


class Capability(IntFlag):
    NONE = 0
    SETGID = 1 << 6
    SETUID = 1 << 7
    NET_ADMIN = 1 << 12
    SYS_ADMIN = 1 << 21


def has_capabilities(wanted: Capability) -> bool:
    sets = (ctypes.c_uint32 * 6)()
    _check(_libc.capget((ctypes.c_uint32 * 2)(_VERSION_3, 0), sets))
    return bool(sets[0] & wanted == wanted)


def keep_only(kept: Capability) -> None:
    """Drops all the others, and makes these ambient, so that programs which this thread runs have them."""
    sets = (ctypes.c_uint32 * 6)(kept, kept, kept)
    _check(_libc.capset((ctypes.c_uint32 * 2)(_VERSION_3, 0), sets))
    for capability in kept:
        arguments = (_AMBIENT_RAISE, capability.bit_length() - 1, 0, 0)
        _check(_libc.prctl(_PR_CAP_AMBIENT, *map(ctypes.c_ulong, arguments)))


def _check(result: int) -> None:
    if result < 0:
        raise OSError(code := ctypes.get_errno(), f"capabilities: {os.strerror(code)}")
