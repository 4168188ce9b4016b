"""An OCI hook that makes a container's root read-only, after the hooks that must write there.

runc does things in that order. crun 1.8 makes the root read-only first.
"""

import sys

from covey.api.objects import Obj

# 0x1021 is MS_BIND | MS_REMOUNT | MS_RDONLY, and 0xE keeps nosuid, nodev and noexec.
_SCRIPT = """import ctypes, os, sys
root = os.fsencode(sys.argv[1])
flags = ctypes.c_ulong(0x1021 | os.statvfs(root).f_flag & 0xE)
sys.exit(ctypes.CDLL(None).mount(None, root, None, flags, None))"""


def read_only_hook(root: str) -> Obj:
    return {"path": sys.executable, "args": [sys.executable, "-I", "-S", "-c", _SCRIPT, root]}
