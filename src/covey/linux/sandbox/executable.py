"""Tells why a command cannot be executed, before a runtime reports it less clearly."""

import os
import stat
import struct
from contextlib import suppress
from os.path import join

from covey.linux.sandbox.rootfs import RootFs

_PT_INTERP = 3


def why_not_runnable(root: RootFs, command: str, search_path: str, cwd: str) -> str | None:
    """Returns why `execvp` would fail for `command`, worded as runc words it, or None."""
    directories = [""] if "/" in command else search_path.split(":")
    for directory in directories:
        found = root.locate(join(cwd, directory, command))
        if found and stat.S_ISREG(mode := os.stat(found).st_mode) and mode & 0o111:
            interpreter = _interpreter_of(found)
            if interpreter and root.locate(join(cwd, interpreter)) is None:
                return (
                    f'exec: "{command}": it exists, but its interpreter or loader does not: {interpreter!r}'
                )
            return None
    if "/" not in command:
        return f'exec: "{command}": executable file not found in $PATH'
    return f'exec: "{command}": {"permission denied" if found else "no such file or directory"}'


def _interpreter_of(program: str) -> str:
    """Returns the program that a script's first line names, or a 64-bit ELF file's loader."""
    with suppress(OSError, struct.error, OverflowError), open(program, "rb") as file:
        head = file.read(4096)
        if head.startswith(b"#!"):
            line = head[2:].partition(b"\n")[0].replace(b"\t", b" ")
            return os.fsdecode(line.lstrip(b" ").partition(b" ")[0])
        if head.startswith(b"\x7fELF\x02\x01"):
            table, entry_size, entries = struct.unpack_from("<32xQ14xHH", head)
            for index in range(entries):
                kind, offset, size = struct.unpack_from("<I4xQ16xQ", head, table + index * entry_size)
                if kind == _PT_INTERP:
                    return os.fsdecode(os.pread(file.fileno(), min(size, 4096), offset).partition(b"\0")[0])
    return ""
