"""Decides what has changed, when to build again, and which workloads to restart."""

from collections.abc import Callable, Mapping, Set
from typing import NamedTuple

from covey.api.errors import CoveyError
from covey.api.objects import Obj, dig
from covey.api.pods import all_containers, container_statuses
from covey.api.well_known import HOST_IMAGE

#: A file that this many builds in a row have changed is taken for the build's own output.
_OUTPUT_STREAK = 3


class Watch(NamedTuple):
    path: str
    #: KIND/NAME, or nothing for every workload with a host container.
    workload: str = ""


class Version(NamedTuple):
    """What a scan knows of one file."""

    stat: tuple[int, ...]
    content: object


Files = Mapping[str, Version]


def parse_watch(text: str, exists: Callable[[str], bool]) -> Watch:
    """A path that exists is taken whole, even with `=` in its name."""
    path, equals, workload = text.rpartition("=")
    if exists(text) or not equals:
        path, workload = text, ""
    elif not path or not all(workload.partition("/")):
        raise CoveyError(f"--watch takes PATH or PATH=KIND/NAME, such as src=statefulset/web, not {text!r}")
    if not exists(path):
        raise CoveyError(f"cannot watch {path!r}: it does not exist")
    return Watch(path, workload)


def touched(before: Files, after: Files) -> set[str]:
    """The files that were written, made or removed."""
    return {path for path in {*before, *after} if before.get(path) != after.get(path)}


def rewritten(before: Files, after: Files) -> set[str]:
    """Those of `touched` whose content differs."""
    both = before.keys() & after.keys()
    return {p for p in touched(before, after) if p not in both or before[p].content != after[p].content}


def count_streaks(streaks: Mapping[str, int], changed: Set[str]) -> dict[str, int]:
    """For each file that changed during the last build, in how many builds in a row it has."""
    return {path: streaks.get(path, 0) + 1 for path in changed}


def possible_saves(streaks: Mapping[str, int], saved: Set[str]) -> set[str]:
    """The files that call for another build. Nothing tells who wrote one, so doubt counts as a save."""
    return {path for path, streak in streaks.items() if streak < _OUTPUT_STREAK or path in saved}


def has_host_container(pod: Obj) -> bool:
    """An image that `--image` maps to the host shows that only in its status."""
    return any(container.get("image") == HOST_IMAGE for container in all_containers(pod)) or any(
        status.get("imageID") == HOST_IMAGE for status in container_statuses(pod)
    )


def identity(obj: Obj, namespace: str) -> str:
    """How an object of the manifests is named in a report."""
    name = f"{str(obj.get('kind')).lower()}/{dig(obj, 'metadata', 'name')}"
    own = dig(obj, "metadata", "namespace") or namespace
    return name if own == namespace else f"{name} (in {own})"
