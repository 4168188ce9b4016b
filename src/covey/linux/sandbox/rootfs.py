"""Describes a container's root filesystem: its mounts, how paths resolve, and bubblewrap's arguments."""

import errno
import os
from contextlib import suppress
from dataclasses import dataclass
from os.path import dirname, isdir, join
from pathlib import Path

_MAX_LINKS = 40
_SPECIAL = {"/proc": "--proc", "/dev": "--dev"}


@dataclass(frozen=True, slots=True)
class Bind:
    #: None for an empty directory in memory.
    source: str | None
    read_only: bool = False
    #: True for the host's own files, in which not even a mount point may be created.
    sealed: bool = False


def host_files(source: str) -> Bind:
    return Bind(source, read_only=True, sealed=True)


def is_under(path: str, directory: str) -> bool:
    return path == directory or path.startswith(directory.rstrip("/") + "/")


class RootFs:
    def __init__(self, base: Bind) -> None:
        self._binds = {"/": base}

    def mount(self, target: str, bind: Bind) -> None:
        """Links in `target` are followed as things stand, so mount outer directories first."""
        resolved = self.resolve(target)
        if resolved in ("/", "/proc"):
            raise OSError(errno.EINVAL, f"cannot mount a volume at {resolved}")
        self._binds[resolved] = bind

    def mount_kernel_filesystems(self) -> None:
        self._binds |= dict.fromkeys(_SPECIAL, Bind(None)) | {"/sys": host_files("/sys")}

    def hide(self, directory: str) -> None:
        """Cover a host directory wherever it would show. Call it after the last `mount`."""
        for target, bind in list(self._binds.items()):
            if bind.source and bind.source != directory and is_under(directory, bind.source):
                shown_at = join(target, os.path.relpath(directory, bind.source))
                if self._holder(shown_at) == target:
                    self._binds[shown_at] = Bind(None, read_only=True)

    def resolve(self, path: str) -> str:
        """`path` with every link followed as the sandbox would follow it, never out of its root."""
        resolved, pending, links = "/", path.split("/")[::-1], 0
        while pending:
            part = pending.pop()
            if part in ("", ".", ".."):
                resolved = dirname(resolved) if part == ".." else resolved
                continue
            step = join(resolved, part)
            outside = None if step in self._binds else self._outside(step)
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
            outside = self._outside(self.resolve(path))
            return outside if outside and os.path.exists(outside) else None
        return None

    def has_directory(self, path: str) -> bool:
        resolved = self.resolve(path)
        return self.locate(resolved) is not None or any(is_under(t, resolved) for t in self._binds)

    def make_directory(self, path: str) -> None:
        resolved = self.resolve(path)
        holder, outside = self._binds[self._holder(resolved)], self._outside(resolved)
        if outside is None or holder.sealed:
            self.mount(resolved, Bind(None))
        else:
            os.makedirs(outside, exist_ok=True)

    def read_text(self, path: str) -> str:
        outside = self.locate(path)
        return Path(outside).read_text(errors="replace") if outside and os.path.isfile(outside) else ""

    def why_not_runnable(self, command: str, search_path: str, cwd: str) -> str | None:
        """Returns why `execvp` would fail for `command`, worded as runc words it, or None."""
        directories = [""] if "/" in command else search_path.split(":")
        for directory in directories:
            found = self.locate(join(cwd, directory, command))
            if found and os.path.isfile(found) and os.stat(found).st_mode & 0o111:
                return None
        if "/" not in command:
            return f'exec: "{command}": executable file not found in $PATH'
        return f'exec: "{command}": {"permission denied" if found else "no such file or directory"}'

    def arguments(self, *, read_only: bool) -> list[str]:
        """With `read_only`, nothing but volumes and /dev can be written."""
        rebuilt = self._directories_to_rebuild()
        targets = sorted({*self._binds, *rebuilt}, key=lambda target: (target.count("/"), target))
        arguments: list[str] = []
        locked = {"/"} if read_only else set()  # only at the end, once they have their mount points
        for target in targets:
            bind = self._binds.get(target)
            if dirname(target) not in targets:  # left to a bind, missing parents would get mode 0700
                arguments += ["--dir", dirname(target)]
            if target in rebuilt or bind is None:
                arguments += self._rebuild(target, skipping={*targets})
                locked |= {target} - {"/"}
            elif bind.source is None and target in _SPECIAL:
                arguments += [_SPECIAL[target], target]
            elif bind.source is None:
                arguments += ["--perms", "1777", "--tmpfs", target]
                locked |= {target} if read_only or bind.read_only else set()
            elif is_under(bind.source, "/dev") and not (isdir(bind.source) or os.path.isfile(bind.source)):
                arguments += ["--dev-bind", bind.source, target]
            elif bind.read_only and not bind.sealed and any(is_under(dirname(t), target) for t in targets):
                arguments += ["--bind", bind.source, target]
                locked.add(target)
            else:
                arguments += ["--ro-bind" if bind.read_only else "--bind", bind.source, target]
        return arguments + [word for target in sorted(locked) for word in ("--remount-ro", target)]

    def _holder(self, path: str) -> str:
        while path not in self._binds:
            path = path.rpartition("/")[0] or "/"
        return path

    def _outside(self, path: str, holder: str | None = None) -> str | None:
        holder = holder or self._holder(path)
        source, rest = self._binds[holder].source, path[len(holder) :].lstrip("/")
        return join(source, rest) if source and rest else source

    def _directories_to_rebuild(self) -> set[str]:
        """Sealed directories that lack a mount point. Each becomes a tmpfs with its entries bound in."""
        rebuilt = {"/"} if self._binds["/"].sealed else set()
        for target, bind in self._binds.items():
            holder = self._holder(dirname(target))
            if target == "/" or not self._binds[holder].sealed:
                continue
            point = self._outside(target, holder) or ""
            if os.path.exists(point) and isdir(point) == (bind.source is None or isdir(bind.source)):
                continue
            directory = dirname(target)
            while directory != holder and not isdir(self._outside(directory, holder) or ""):
                directory = dirname(directory)
            rebuilt.add(directory)
        return rebuilt

    def _rebuild(self, directory: str, skipping: set[str]) -> list[str]:
        arguments = [] if directory == "/" else ["--tmpfs", directory]
        with suppress(PermissionError), os.scandir(self._outside(directory)) as entries:
            for entry in entries:
                target = join(directory, entry.name)
                if target in skipping:
                    continue
                if entry.is_symlink():
                    arguments += ["--symlink", os.readlink(entry.path), target]
                else:
                    arguments += ["--ro-bind-try", entry.path, target]
        return arguments
