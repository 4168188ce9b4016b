"""Saves what is needed to understand a failure once its cluster is gone."""

import asyncio
import json
import re
import shutil
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from covey.api.errors import ApiError, CoveyError
from covey.api.manifest.yaml_writer import write_yaml
from covey.api.objects import Key, Obj, key_of, uid_of
from covey.api.resources import PODS, SECRETS, Resource
from covey.api.terminal_text import printable
from covey.client.http import HttpClient
from covey.kubelet.container.log_archive import MAX_TOTAL_BYTES, RunLog, runs_in
from covey.kubelet.container.log_file import ROTATE_AT, timed_lines
from covey.kubelet.directories import KubeletDirectories
from covey.ops.timeline.entries import cluster_entry
from covey.ops.timeline.page import PageLogs, render_page
from covey.ops.timeline.reader import flush_timeline, public_entry, stored_timeline
from covey.ops.why.explain import explain_all

_TIMEOUT_SECONDS = 30
_LEFT_OUT = "(left out)"
_CUT = "[covey: the log was cut here, and its earlier lines were dropped]"


@dataclass(frozen=True, slots=True)
class LiveState:
    """What only a running cluster can tell."""

    objects: Mapping[Resource, Sequence[Obj]]
    why: str
    time: float


async def read_live_state(client: HttpClient) -> LiveState:
    async with asyncio.timeout(_TIMEOUT_SECONDS):
        objects = {}
        for resource in await client.resources():
            if resource.group == "events.k8s.io":  # a second view of the core Events
                continue
            with suppress(ApiError):  # it cannot be listed, or its conversion webhook is down
                objects[resource] = (await client.list(resource)).items
        why = "\n".join(map(str, await explain_all(client))) or "every workload is ready"
        await flush_timeline(client)
    return LiveState(objects, printable(why), time.time())


def redacted(resource: Resource, obj: Obj) -> Obj:
    """Drops managedFields, and a Secret's values. Its annotations' go too, since tools copy it into them."""
    metadata = {key: value for key, value in obj["metadata"].items() if key != "managedFields"}
    if resource != SECRETS:
        return {**obj, "metadata": metadata}
    if "annotations" in metadata:
        metadata["annotations"] = dict.fromkeys(metadata["annotations"], _LEFT_OUT)
    blanked = {
        field: dict.fromkeys(obj[field], _LEFT_OUT) for field in ("data", "stringData") if obj.get(field)
    }
    return {**obj, "metadata": metadata, **blanked}


def save_artifacts(cluster_directory: Path, live: LiveState | None, destination: Path, title: str) -> Path:
    """Returns the path of the page. `live` is None if the cluster did not answer."""
    destination = destination.resolve()
    if destination.is_relative_to(cluster_directory.resolve()):
        raise CoveyError(f"cannot save artifacts in {destination}: that is inside the cluster's directory")
    try:
        destination.mkdir(parents=True, exist_ok=True)
        return _save(KubeletDirectories(cluster_directory), live, destination, title)
    except OSError as error:
        raise CoveyError(f"cannot save artifacts in {destination}: {error.strerror}") from None


def _save(dirs: KubeletDirectories, live: LiveState | None, destination: Path, title: str) -> Path:
    entries = stored_timeline(dirs.directory)
    (destination / "timeline.json").write_text(json.dumps(list(map(public_entry, entries)), indent=2) + "\n")
    with suppress(FileNotFoundError):
        shutil.copyfile(dirs.directory / "covey.log", destination / "covey.log")
    why = live.why if live else "the cluster did not answer, so its objects are missing; see covey.log"
    (destination / "why.txt").write_text(why + "\n", "utf-8")
    pods = {e["uid"]: Key(e["namespace"], e["name"]) for e in entries if e["type"] == "Started"}
    if live:
        pods |= {uid_of(pod): key_of(pod) for pod in live.objects.get(PODS, ())}
        _write_objects(live.objects, destination / "objects")
    page_logs, notes = PageLogs(), []
    for log in _run_logs(dirs, pods):
        lines = list(timed_lines(log.entries))
        _write_log(log, lines, destination / "logs")
        page_logs.add(log.run, lines, cut=log.cut)
    if dropped := dirs.log_archive.dropped():
        notes.append(
            f"The logs of the first {dropped:,} dead containers were dropped, "
            f"to keep the rest within {MAX_TOTAL_BYTES >> 20} MiB."
        )
        (destination / "logs").mkdir(exist_ok=True)
        (destination / "logs" / "DROPPED.txt").write_text(notes[0] + "\n")
    if live:  # so that the page also shows a silence before the failure
        entries.append({"time": live.time, **cluster_entry("Saved", "artifacts saved")})
    page = destination / "timeline.html"
    page.write_bytes(render_page(title, entries, page_logs, why, notes))
    return page


def _write_objects(objects: Mapping[Resource, Sequence[Obj]], directory: Path) -> None:
    directory.mkdir(exist_ok=True)
    for resource, items in objects.items():
        if items:
            text = "---\n".join(write_yaml(redacted(resource, obj)) for obj in items)
            (directory / f"{resource.id[:240]}.yaml").write_text(text, "utf-8")


def _run_logs(dirs: KubeletDirectories, pods: Mapping[str, Key]) -> Iterator[RunLog]:
    """The archive comes second, since a log is copied there before it leaves its pod's directory."""
    seen = set()
    for uid, key in pods.items():
        for run, file in runs_in(dirs.logs_dir(uid), *key, uid):
            entries, cut = file.read_end(3 * ROTATE_AT)
            if entries:
                seen.add(run)
                yield RunLog(run, entries, cut)
    yield from (log for log in dirs.log_archive.read_all() if log.entries and log.run not in seen)


def _write_log(log: RunLog, lines: Iterable[tuple[bytes, bytes]], directory: Path) -> None:
    """Names the file by its first line's time, so that a pod's files are listed in order."""
    run, began = log.run, re.sub(r"[^0-9T.]", "", log.entries[:23].decode(errors="replace"))
    path = directory / run.namespace / run.pod / f"{began}Z-{run.container}-{run.restart_count}.log"
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        if log.cut:
            file.write(f"{_CUT}\n".encode())
        file.writelines(b"%sZ %s\n" % (stamp[:23], text) for stamp, text in lines)
