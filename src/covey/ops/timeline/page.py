"""Builds the timeline page: one HTML file that holds its data, script and style, and loads nothing."""

import base64
import hashlib
from collections.abc import Iterator, Sequence
from datetime import datetime
from importlib.resources import files
from operator import itemgetter

import orjson

from covey.api.objects import Key, Obj
from covey.api.terminal_text import printable
from covey.kubelet.container.log_archive import Run
from covey.ops.timeline.entries import is_failed_exit
from covey.ops.timeline.lanes import Span, lay_out
from covey.ops.timeline.reader import subject_of

MAX_LINES = 200_000
_MAX_LINE_BYTES = 2000
_MAX_LANES = 2000
#: What a row is. The script knows these numbers.
_LOG, _ENTRY, _ALERT, _FAULT = range(4)

Line = tuple[bytes, bytes]
#: Time, source, style and text.
Row = tuple[float, int, int, str]


class PageLogs:
    """Holds about `max_lines` lines at most. The longest logs lose their earliest lines first."""

    def __init__(self, max_lines: int = MAX_LINES) -> None:
        self._max_lines, self._count = max_lines, 0
        self._logs: dict[Run, list[Line]] = {}
        self._notes: dict[Run, str] = {}

    def add(self, run: Run, lines: Sequence[Line], *, cut: bool) -> None:
        self._logs[run] = [
            (stamp, text if len(text) <= _MAX_LINE_BYTES else text[:_MAX_LINE_BYTES] + b" [more in logs/]")
            for stamp, text in lines
        ]
        self._count += len(lines)
        if cut:
            self._notes[run] = "the log was cut here, and its earlier lines were dropped"
        if self._count > 2 * self._max_lines:
            self._trim()

    def all(self) -> Iterator[tuple[Run, list[Line], str]]:
        """Yields each run's lines, and what to say of those before them."""
        self._trim()
        return ((run, lines, self._notes.get(run, "")) for run, lines in self._logs.items())

    def _trim(self) -> None:
        left = self._max_lines
        for index, (run, lines) in enumerate(sorted(self._logs.items(), key=lambda log: len(log[1]))):
            if len(lines) > (share := max(1, left // (len(self._logs) - index))):
                del lines[:-share]
                self._notes[run] = "earlier lines do not fit in this page: see logs/"
            left -= len(lines)
        self._count = self._max_lines - left


def render_page(title: str, entries: Sequence[Obj], logs: PageLogs, why: str, notes: Sequence[str]) -> bytes:
    data = {"title": printable(title), "why": why, **_page_data(entries, logs, notes)}
    style, script, html = (
        files(__package__).joinpath(f"page.{k}").read_bytes() for k in ("css", "js", "html")
    )
    policy = f"default-src 'none'; style-src '{_digest(style)}'; script-src '{_digest(script)}'"
    # Without "<", no text can end the element that holds it.
    encoded = orjson.dumps(data).replace(b"<", b"\\u003c")
    for name, value in (("policy", policy.encode()), ("style", style), ("script", script), ("data", encoded)):
        html = html.replace(f"@{name}@".encode(), value, 1)
    return html


def _page_data(entries: Sequence[Obj], logs: PageLogs, notes: Sequence[str]) -> Obj:
    #: Numbers each (label, pod) that rows come from.
    sources: dict[tuple[str, Key | None], int] = {}
    rows = sorted([*_entry_rows(entries, sources), *_log_rows(logs, sources)], key=itemgetter(0))
    start, end = (rows[0][0], rows[-1][0]) if rows else (0.0, 0.0)
    end += max(0.001, (end - start) * 0.02)  # so that the last state of each pod shows
    lanes, faults = lay_out(entries, {pod for _, pod in sources if pod}, end)
    if len(lanes) > _MAX_LANES:
        notes = [*notes, f"Only {_MAX_LANES:,} of {len(lanes):,} pods have a lane; filter for the others."]
        kept = {lane.key for lane in sorted(lanes, key=lambda n: not (n.exits or n.faults))[:_MAX_LANES]}
        lanes = [lane for lane in lanes if lane.key in kept]

    def offset(time: float) -> int:
        return int(time * 1000) - int(start * 1000)

    def spans(some: Sequence[Span]) -> list[tuple[str, int, int]]:
        return [(printable(span.label), offset(span.start), offset(span.end)) for span in some]

    return {
        "start": int(start * 1000),
        "length": offset(end),
        "notes": notes,
        "faults": spans(faults),
        "lanes": [
            {
                "pod": _pod_name(lane.key),
                "workload": printable(_pod_name(Key(lane.key.namespace, lane.workload or "pods"))),
                "bars": spans(lane.bars),
                "faults": spans(lane.faults),
                "exits": [(printable(text), offset(time)) for time, text in lane.exits],
            }
            for lane in lanes
        ],
        "sources": [
            {"label": printable(label), "pod": _pod_name(pod) if pod else ""} for label, pod in sources
        ],
        "times": [offset(row[0]) for row in rows],
        **{name: [row[column] for row in rows] for column, name in enumerate(("from", "styles", "texts"), 1)},
    }


def _entry_rows(entries: Sequence[Obj], sources: dict[tuple[str, Key | None], int]) -> Iterator[Row]:
    for entry in entries:
        pod = Key(entry["namespace"], entry["name"]) if entry["kind"] == "Pod" else None
        source = sources.setdefault((_pod_name(pod) if pod else subject_of(entry), pod), len(sources))
        is_alert = is_failed_exit(entry) or entry["type"] in ("Failed", "Cut")
        style = _FAULT if entry["kind"] == "Fault" else _ALERT if is_alert else _ENTRY
        yield entry["time"], source, style, printable(entry["message"])


def _log_rows(logs: PageLogs, sources: dict[tuple[str, Key | None], int]) -> Iterator[Row]:
    found = list(logs.all())
    containers: dict[Key, set[str]] = {}
    for run, _, _ in found:
        containers.setdefault(Key(run.namespace, run.pod), set()).add(run.container)
    for run, lines, note in found:
        pod = Key(run.namespace, run.pod)
        label = _pod_name(pod) + (f"/{run.container}" if len(containers[pod]) > 1 else "")
        source = sources.setdefault((label, pod), len(sources))
        for stamp, text in lines:
            try:
                time = datetime.fromisoformat(stamp.decode()).timestamp()
            except ValueError:  # a power cut has damaged the file
                continue
            if note:
                yield time, source, _ALERT, note
                note = ""
            yield time, source, _LOG, printable(text.decode(errors="replace").removesuffix("\r"))


def _pod_name(key: Key) -> str:
    return printable(key.name if key.namespace == "default" else str(key))


def _digest(content: bytes) -> str:
    return f"sha256-{base64.b64encode(hashlib.sha256(content).digest()).decode()}"
