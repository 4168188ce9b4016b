"""Decides what has changed, when to build again, and which workloads to restart."""

from collections.abc import Callable, Iterable, Mapping, Set
from typing import NamedTuple

from covey.api.errors import CoveyError
from covey.api.objects import Obj, dig, is_terminating, name_of, namespace_of, parse_time
from covey.api.pods import all_containers, container_statuses, has_run_host_image
from covey.api.well_known import HOST_IMAGE

#: A file that this many builds in a row have changed is taken for the build's own output.
_OUTPUT_STREAK = 3


class Watch(NamedTuple):
    path: str
    #: KIND/NAME, or nothing for every workload with a host container.
    workload: str = ""


class Identity(NamedTuple):
    """An object of the manifests."""

    kind: str
    name: str
    namespace: str

    @classmethod
    def of(cls, obj: Obj, default_namespace: str) -> "Identity":
        namespace = dig(obj, "metadata", "namespace") or default_namespace
        return cls(str(obj.get("kind")), str(dig(obj, "metadata", "name")), str(namespace))

    def describe(self, default_namespace: str) -> str:
        name = f"{self.kind.lower()}/{self.name}"
        return name if self.namespace == default_namespace else f"{name} (in {self.namespace})"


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
    return any(c.get("image") == HOST_IMAGE for c in all_containers(pod)) or has_run_host_image(pod)


def namespaces_of(wanted: Identity, objects: Set[Identity]) -> list[str]:
    """KIND/NAME has no namespace, so it means that of `--namespace` unless the manifests say otherwise."""
    found = sorted(each.namespace for each in objects if (each.kind, each.name) == (wanted.kind, wanted.name))
    return found if found and wanted not in objects else [wanted.namespace]


def slow_to_stop(pods: Iterable[Obj], now: float) -> str:
    """A note on those of these deleted pods that still run, or nothing."""
    running = [
        pod
        for pod in pods
        if is_terminating(pod) and any("running" in status["state"] for status in container_statuses(pod))
    ]
    if not running:
        return ""
    first, others = running[0], f" and {len(running) - 1} more" if len(running) > 1 else ""
    where = "" if namespace_of(first) == "default" else f" (in {namespace_of(first)})"
    left = max(parse_time(pod["metadata"]["deletionTimestamp"]) for pod in running) - now
    return (
        f"still stopping: {name_of(first)}{where}{others}, for up to {max(1, round(left))} s more; "
        "a program that exits sooner on SIGTERM restarts sooner"
    )
