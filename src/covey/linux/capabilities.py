"""Reads and limits the calling thread's capabilities. Each thread has sets of its own."""

import ctypes
from enum import IntFlag

from covey.linux.syscalls import checked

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
    checked(_libc.capget((ctypes.c_uint32 * 2)(_VERSION_3, 0), sets), "capabilities")
    return bool(sets[0] & wanted == wanted)


def keep_only(kept: Capability) -> None:
    """Drops all the others, and makes these ambient, so that programs which this thread runs have them."""
    sets = (ctypes.c_uint32 * 6)(kept, kept, kept)
    checked(_libc.capset((ctypes.c_uint32 * 2)(_VERSION_3, 0), sets), "capabilities")
    for capability in kept:
        arguments = (_AMBIENT_RAISE, capability.bit_length() - 1, 0, 0)
        checked(_libc.prctl(_PR_CAP_AMBIENT, *map(ctypes.c_ulong, arguments)), "capabilities")
