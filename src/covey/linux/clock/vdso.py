"""Reads and writes the vDSO of a process, through /proc. Every call here blocks."""

import errno
import os
import struct
from collections.abc import Callable, Iterable
from pathlib import Path

from covey.linux.clock.patch import Patch, Write

_AT_SYSINFO_EHDR = 33
_YAMA = Path("/proc/sys/kernel/yama/ptrace_scope")


def own_patch() -> Patch:
    """Raises ValueError if this kernel's vDSO cannot be patched."""
    lines = Path("/proc/self/maps").read_bytes().splitlines()
    mapping = next((line for line in lines if line.endswith(b" [vdso]")), None)
    if mapping is None:
        raise ValueError("the kernel maps no vDSO")
    start, end = (int(number, 16) for number in mapping.split()[0].split(b"-"))
    with open("/proc/self/mem", "rb", buffering=0) as memory:
        return Patch.of(os.pread(memory.fileno(), end - start, start))


def edit_vdso(pid: int, size: int, decide: Callable[[bytes], Iterable[Write]]) -> int:
    """Gives `decide` the process's vDSO, and makes the writes that it returns. Returns their number."""
    # Once open, this is the memory of one program: after an exec, it can no longer be read or written.
    with open(f"/proc/{pid}/mem", "r+b", buffering=0) as memory:
        vector = Path(f"/proc/{pid}/auxv").read_bytes()
        address = dict(struct.iter_unpack("<qq", vector[: len(vector) & ~15])).get(_AT_SYSINFO_EHDR, 0)
        if address <= 0:
            raise OSError(errno.ENOEXEC, "it has no 64-bit vDSO")
        if len(found := os.pread(memory.fileno(), size, address)) < size:
            raise ProcessLookupError
        writes = list(decide(found))
        for position, data in writes:
            os.pwrite(memory.fileno(), data, address + position)
        return len(writes)


def processor_problem() -> tuple[str, str] | None:
    """The part of `clock_problem` that does not block."""
    if (machine := os.uname().machine) != "x86_64":
        return f"covey moves clocks on x86-64 only, and this processor is {machine}", "Use an x86-64 machine"
    return None


def clock_problem() -> tuple[str, str] | None:
    """The cause and the fix, if this machine cannot move a process's clock."""
    if problem := processor_problem():
        return problem
    if _YAMA.exists() and _YAMA.read_text().strip() == "3":
        return "no process may change another's memory", "Boot with kernel.yama.ptrace_scope at 2 or less"
    try:
        patch = own_patch()
        edit_vdso(os.getpid(), len(patch.image), lambda found: [(len(found) - 1, found[-1:])])
    except ValueError as error:
        return str(error), "Boot another kernel, and without vdso=0"
    except OSError as error:
        cause = f"the kernel refuses to change code through /proc/PID/mem ({error.strerror})"
        return cause, "Boot with proc_mem.force_override=always"
    return None
