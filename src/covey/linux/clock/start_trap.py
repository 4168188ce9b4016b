"""Stops each program as it starts, with a seccomp filter that notifies a listener. For x86-64 only.

The filter is on arch_prctl(ARCH_SET_FS), with which libc and Go set up the first thread. By then the new
vDSO is mapped, and nothing has read a clock. A filter on execve would fire too early.
"""

import ctypes
import fcntl
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from covey.linux.syscalls import checked

_SECCOMP, _SET_MODE_FILTER = 317, 1
_SPEC_ALLOW, _NEW_LISTENER = 4, 8  # without the first, older kernels slow the process with mitigations
_RECEIVE, _SEND, _NOTIFICATION_SIZE, _CONTINUE = 0xC0502100, 0xC0182101, 80, 1
_LOAD, _IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_PROGRAM = (  # (operation, steps to skip if true, steps to skip if false, operand)
    (_LOAD, 0, 0, 4),  # the architecture
    (_IF_EQUAL, 0, 5, 0xC000003E),  # AUDIT_ARCH_X86_64
    (_LOAD, 0, 0, 0),  # the call
    (_IF_EQUAL, 0, 3, 158),  # arch_prctl
    (_LOAD, 0, 0, 16),  # its first argument
    (_IF_EQUAL, 0, 1, 0x1002),  # ARCH_SET_FS
    (_RETURN, 0, 0, 0x7FC00000),  # SECCOMP_RET_USER_NOTIF
    (_RETURN, 0, 0, 0x7FFF0000),  # SECCOMP_RET_ALLOW
)
_libc = ctypes.CDLL(None, use_errno=True)


def trap_starts() -> int:
    """Filters this thread for good, and all that it starts. Returns the listener.

    It needs CAP_SYS_ADMIN in the user namespace, and so leaves setuid programs working. Once the listener is
    closed, those processes can start no program.
    """
    steps = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in _PROGRAM))
    program = struct.pack("HP", len(_PROGRAM), ctypes.addressof(steps))
    words = map(ctypes.c_long, (_SECCOMP, _SET_MODE_FILTER, _SPEC_ALLOW | _NEW_LISTENER))
    return checked(int(_libc.syscall(*words, program)), "seccomp")


@contextmanager
def stopped_thread(listener: int) -> Iterator[int | None]:
    """For a readable listener: the ID of a thread that waits until the block ends, or None if it has gone."""
    notification = bytearray(_NOTIFICATION_SIZE)
    try:
        fcntl.ioctl(listener, _RECEIVE, notification)
    except OSError:
        yield None
        return
    number, thread = struct.unpack_from("QI", notification)
    try:
        yield thread
    finally:
        with suppress(FileNotFoundError):  # a signal has ended its wait
            fcntl.ioctl(listener, _SEND, struct.pack("QqiI", number, 0, 0, _CONTINUE))
