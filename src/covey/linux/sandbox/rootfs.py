"""Describes a container's root filesystem: what is mounted where, and how paths resolve in it."""

import errno
import os
from contextlib import suppress
from dataclasses import dataclass
from os.path import dirname, join
from pathlib import Path

_MAX_LINKS = 40
#: The runtime mounts these itself.
KERNEL_DIRECTORIES = ("/proc", "/dev", "/sys")


@dataclass(frozen=True, slots=True)
class Bind:
    #: None for an empty directory in memory.
    source: str | None
    read_only: bool = False
    #: True for the host's own files. A mount point that they lack is made in a copy of its directory.
    sealed: bool = False
    #: True for a device node that the container may open.
    device: bool = False


#: Stands for one of KERNEL_DIRECTORIES.
KERNEL = Bind(None, sealed=True)


def host_files(source: str) -> Bind:
    return Bind(source, read_only=True, sealed=True)


def is_under(path: str, directory: str) -> bool:
    return path == directory or path.startswith(directory.rstrip("/") + "/")


class RootFs:
    def __init__(self, base: Bind) -> None:
        self.binds = {"/": base}

    def mount(self, target: str, bind: Bind) -> None:
        """Links in `target` are followed as things stand, so mount outer directories first."""
        if "\0" in target:
            raise OSError(errno.EINVAL, "a mount path contains a NUL byte")
        resolved = self.resolve(target)
        if resolved in ("/", "/proc"):
            raise OSError(errno.EINVAL, f"cannot mount a volume at {resolved}")
        self.binds[resolved] = bind

    def mount_kernel_filesystems(self) -> None:
        self.binds |= dict.fromkeys(KERNEL_DIRECTORIES, KERNEL)

    def hide(self, directory: str) -> None:
        """Cover a host directory wherever it would show. Call it after the last `mount`."""
        for target, bind in list(self.binds.items()):
            if bind.source and bind.source != directory and is_under(directory, bind.source):
                shown_at = join(target, os.path.relpath(directory, bind.source))
                if self.holder(shown_at) == target:
                    self.binds[shown_at] = Bind(None, read_only=True)

    def resolve(self, path: str) -> str:
        """`path` with every link followed as the sandbox would follow it, never out of its root."""
        resolved, pending, links = "/", path.split("/")[::-1], 0
        while pending:
            part = pending.pop()
            if part in ("", ".", ".."):
                resolved = dirname(resolved) if part == ".." else resolved
                continue
            step = f"{resolved.rstrip('/')}/{part}"
            outside = None if step in self.binds else self.outside(step)
            if outside is None or not os.path.islink(outside):
                resolved = step
                continue
            if (links := links + 1) > _MAX_LINKS:
                raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), path)
            link = os.readlink(outside)
            resolved = "/" if link.startswith("/") else resolved
            pending += link.split("/")[::-1]
        return resolved

    def locate(self, path: str) -> str | None:
        """Where the file at `path` is found from outside, if it exists."""
        with suppress(OSError, ValueError):
            outside = self.outside(self.resolve(path))
            return outside if outside and os.path.exists(outside) else None
        return None

    def has_directory(self, path: str) -> bool:
        resolved = self.resolve(path)
        return self.locate(resolved) is not None or any(is_under(t, resolved) for t in self.binds)

    def make_directory(self, path: str) -> None:
        resolved = self.resolve(path)
        holder, outside = self.binds[self.holder(resolved)], self.outside(resolved)
        if outside is None or holder.sealed:
            self.mount(resolved, Bind(None))
        elif holder.read_only:
            raise OSError(errno.EROFS, f"cannot make the directory {resolved}: read-only file system")
        else:
            os.makedirs(outside, exist_ok=True)

    def read_text(self, path: str) -> str:
        outside = self.locate(path)
        return Path(outside).read_text(errors="replace") if outside and os.path.isfile(outside) else ""

    def holder(self, path: str) -> str:
        """The mount point that a resolved path is on."""
        while path not in self.binds:
            path = path.rpartition("/")[0] or "/"
        return path

    def outside(self, path: str, holder: str | None = None) -> str | None:
        """Where a resolved path would be found from outside."""
        holder = holder or self.holder(path)
        source, rest = self.binds[holder].source, path[len(holder) :].lstrip("/")
        return f"{source.rstrip('/')}/{rest}" if source and rest else source
