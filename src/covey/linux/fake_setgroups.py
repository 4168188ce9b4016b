"""Makes setgroups(2) succeed and do nothing, where a user namespace with a single group forbids it."""

import ctypes
import os
import struct
from pathlib import Path

from covey.linux.syscalls import checked

#: By machine: its AUDIT_ARCH value, and the number of setgroups.
_CALLS = {"x86_64": (0xC000003E, 116), "aarch64": (0xC00000B7, 159)}
_PR_SET_SECCOMP, _MODE_FILTER = 22, 2
_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_NUMBER_OFFSET, _ARCH_OFFSET = 0, 4
_ERRNO_0, _ALLOW = 0x00050000, 0x7FFF0000


def fake_setgroups() -> None:
    """Applies to this process and what it runs. It needs CAP_SYS_ADMIN."""
    machine = os.uname().machine
    if machine not in _CALLS or Path("/proc/self/setgroups").read_text().strip() != "deny":
        return
    arch, number = _CALLS[machine]
    program = (
        (_LOAD, 0, 0, _ARCH_OFFSET),
        (_JUMP_IF_EQUAL, 0, 3, arch),
        (_LOAD, 0, 0, _NUMBER_OFFSET),
        (_JUMP_IF_EQUAL, 0, 1, number),
        (_RETURN, 0, 0, _ERRNO_0),
        (_RETURN, 0, 0, _ALLOW),
    )
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    libc = ctypes.CDLL(None, use_errno=True)
    checked(libc.prctl(_PR_SET_SECCOMP, ctypes.c_ulong(_MODE_FILTER), header), "seccomp")
