"""Keeps a sealed copy of crun in memory.

So that no container can overwrite it, crun otherwise makes such a copy and executes itself again, each time.
"""

import ctypes
import fcntl
import os
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

# A Python built for old systems lacks these names.
_ADD_SEALS, _ALL_SEALS, _CLOSE_ON_EXEC, _ALLOW_SEALING = 1033, 0xF, 1, 2


def sealed_copy(program: str, link: Path) -> str:
    """Returns `link`, made to point at the copy, or else `program` if the copy does not run."""
    with suppress(OSError, subprocess.CalledProcessError), ExitStack() as stack:
        content = Path(program).read_bytes()
        if not content.startswith(b"\x7fELF"):
            return program
        descriptor = ctypes.CDLL(None).memfd_create(link.name.encode(), _CLOSE_ON_EXEC | _ALLOW_SEALING)
        if descriptor < 0:
            return program
        stack.callback(os.close, descriptor)
        with open(descriptor, "wb", closefd=False) as file:
            file.write(content)
        fcntl.fcntl(descriptor, _ADD_SEALS, _ALL_SEALS)
        link.symlink_to(f"/proc/{os.getpid()}/fd/{descriptor}")
        # It may look for its libraries beside its own file.
        subprocess.run([link, "--version"], capture_output=True, env={}, check=True)
        stack.pop_all()
        return str(link)
    return program
