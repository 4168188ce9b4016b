"""Adapts OCI hooks to crun 1.8, so that they work as they do under runc."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from covey.api.objects import Obj

# crun fails the start if a hook ends before it has been sent the container's state, which it need not read.
# It also discards what a hook prints. So this takes the state first, and then becomes the hook, with a log.
_WRAPPER = """import os, signal, sys
log, path, count, *rest = sys.argv[1:]
env, args = rest[:int(count)], rest[int(count):]
state, (reader, writer) = sys.stdin.buffer.read(), os.pipe()
os.write(writer, state)
os.dup2(reader, 0)
os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), 2)
os.write(2, os.fsencode(path) + b"\\n")
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
os.execve(path, args, dict(entry.split("=", 1) for entry in env))"""

# 0x1021 is MS_BIND | MS_REMOUNT | MS_RDONLY, and 0xE keeps nosuid, nodev and noexec.
_MAKE_READ_ONLY = """import ctypes, os, sys
root = os.fsencode(sys.argv[1])
flags = ctypes.c_ulong(0x1021 | os.statvfs(root).f_flag & 0xE)
sys.exit(ctypes.CDLL(None).mount(None, root, None, flags, None) and "cannot make the root read-only")"""


def hooks_for_crun(
    hooks: Mapping[str, Sequence[Obj]], log: str, read_only_root: str | None
) -> dict[str, list[Obj]]:
    """crun makes a root read-only before hooks can write there, so for `read_only_root` a last hook does."""
    if read_only_root:
        last = _python(_MAKE_READ_ONLY, read_only_root)
        hooks = {**hooks, "createContainer": [*hooks["createContainer"], last]}
    return {
        # A startContainer hook runs inside the container, where there may be no Python.
        stage: [hook if stage == "startContainer" else _wrapped(hook, log) for hook in own]
        for stage, own in hooks.items()
    }


def explain_hook_failure(error: str, log: str) -> str:
    """Returns crun's error, or if that names only the wrapper, the hook that failed and what it said."""
    if f"hook `{sys.executable}`" not in error or not Path(log).exists():
        return error
    path, _, said = Path(log).read_text(errors="replace").partition("\n")
    return f"error executing hook {path}: {said.strip()[-1024:] or 'it failed and printed nothing'}"


def _wrapped(hook: Obj, log: str) -> Obj:
    return hook | _python(_WRAPPER, log, hook["path"], str(len(hook["env"])), *hook["env"], *hook["args"])


def _python(script: str, *arguments: str) -> Obj:
    return {"path": sys.executable, "args": [sys.executable, "-ISc", script, *arguments], "env": []}
