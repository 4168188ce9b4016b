"""Draws an overview: workloads down the side, zones across the top. No text is read as markup."""

import sys
from collections.abc import Iterable, Sequence

from rich.console import Console, Group, RenderableType
from rich.segment import SegmentLines
from rich.table import Table
from rich.text import Text

from covey.api.text import printable
from covey.ops.status import NodeView, Overview, PodView, ServiceView, WorkloadView

_MOST_IN_A_CELL = 8
_MOST_ROWS = 30
_NO_NODE = "(no node)"
_PASSING = ("Pending", "Starting", "ContainerCreating", "NotReady", "SchedulingGated", "Terminating")


def make_console() -> Console:
    """In a pipe nothing wraps, so that each line can be searched."""
    width = None if sys.stdout.isatty() else 10_000
    return Console(width=width, markup=False, highlight=False, emoji=False)


def draw(overview: Overview) -> RenderableType:
    parts: list[RenderableType] = [_grid(overview)]
    if overview["services"]:
        parts += [Text(), _services(overview["services"])]
    if overview["faults"]:
        parts += [Text(), *(_text(f"fault: {fault}", "bold red") for fault in overview["faults"])]
    return Group(*parts)


def draw_within(console: Console, overview: Overview, height: int) -> RenderableType:
    """A picture that is too tall loses its middle, never its faults."""
    lines = console.render_lines(draw(overview), pad=False)
    if len(lines) > height:
        faults = len(overview["faults"])
        head = max(height - 1 - faults, 0)
        left_out = Text(f"and {len(lines) - head - faults} more lines in `covey status`", "dim")
        lines = [*lines[:head], *console.render_lines(left_out, pad=False), *lines[len(lines) - faults :]]
    return SegmentLines(lines, new_lines=True)


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def _table(*headers: Text) -> Table:
    table = Table(box=None, pad_edge=False, padding=(0, 2, 0, 0), header_style="")
    for header in headers:
        table.add_column(header, overflow="fold")
    return table


def _grid(overview: Overview) -> Table:
    pods = [pod for workload in overview["workloads"] for pod in workload["pods"]]
    zones = sorted({node["zone"] for node in overview["nodes"]} | set(map(_column, pods)), key=_placed_first)
    table = _table(Text(), *(_heading(zone, overview["nodes"]) for zone in zones))
    for workload in overview["workloads"]:
        groups: dict[str | None, list[PodView]] = {None: []}
        for pod in workload["pods"]:
            groups.setdefault(pod["group"], []).append(pod)
        table.add_row(_title(workload), *_cells(groups.pop(None), zones))
        for group in list(groups)[:_MOST_ROWS]:
            table.add_row(_text(f"  group {group}"), *_cells(groups[group], zones))
        if len(groups) > _MOST_ROWS:
            table.add_row(_text(f"  and {len(groups) - _MOST_ROWS} more groups", "dim"))
    if not overview["workloads"]:
        table.add_row(_text("no workloads", "dim"))
    return table


def _column(pod: PodView) -> str:
    return pod["zone"] if pod["node"] else _NO_NODE


def _placed_first(zone: str) -> tuple[bool, str]:
    return zone == _NO_NODE, zone


def _heading(zone: str, nodes: Iterable[NodeView]) -> Text:
    names = [_node(node) for node in sorted(nodes, key=lambda n: n["ready"]) if node["zone"] == zone]
    shown = names if len(names) <= 2 else [names[0], _text(f"+{len(names) - 1}", "dim")]
    return Text("\n").join([_text(zone or "(no zone)", "bold"), Text(" ").join(shown)])


def _node(node: NodeView) -> Text:
    if not node["ready"]:
        return _text(f"{node['name']} (down)", "red")
    return _text(f"{node['name']} (cordoned)", "yellow") if node["cordoned"] else _text(node["name"], "dim")


def _qualified(view: WorkloadView | ServiceView) -> str:
    return view["name"] if view["namespace"] == "default" else f"{view['name']} ({view['namespace']})"


def _title(workload: WorkloadView) -> Text:
    kind = "lws" if workload["kind"] == "LeaderWorkerSet" else workload["kind"].lower()
    summary = _text(
        workload["summary"].replace(" pods ready", ""), "green" if workload["ready"] else "yellow"
    )
    return Text(" ").join([_text(f"{kind}/{_qualified(workload)}", "bold"), summary])


def _cells(pods: Sequence[PodView], zones: Iterable[str]) -> list[Text]:
    return [_cell([pod for pod in pods if _column(pod) == zone]) for zone in zones]


def _cell(pods: list[PodView]) -> Text:
    if len(pods) <= _MOST_IN_A_CELL:
        return Text("\n").join(map(_pod, pods))
    shown = sorted(pods, key=lambda pod: pod["ready"])[: _MOST_IN_A_CELL - 1]
    return Text("\n").join([*map(_pod, shown), _text(f"  and {len(pods) - len(shown)} more", "dim")])


def _pod(pod: PodView) -> Text:
    """By its DNS name, when it has one."""
    state = pod["state"]
    style = "green" if state in ("Ready", "Succeeded") else "yellow" if state in _PASSING else "red"
    parts = [_text("●" if pod["ready"] else "○", style), _text(pod["dnsName"] or pod["name"])]
    if not pod["ready"]:
        parts.append(_text(state, style))
    if pod["restarts"]:
        parts.append(_text(f"↻{pod['restarts']}", "yellow"))
    return Text(" ").join(parts)


def _services(services: Sequence[ServiceView]) -> Table:
    table = _table(*(_text(name, "bold") for name in ("service", "address", "ports", "endpoints", "")))
    for service in services[:_MOST_ROWS]:
        notes = [f"affinity {service['affinity']}"] if service["affinity"] else []
        notes += [f"on the host at {', '.join(service['hostAddresses'])}"] if service["hostAddresses"] else []
        count = service["readyEndpoints"]
        names = map(_text, (_qualified(service), service["address"], " ".join(service["ports"])))
        table.add_row(*names, _text(str(count), "" if count else "yellow"), _text("; ".join(notes)))
    if len(services) > _MOST_ROWS:
        table.add_row(_text(f"and {len(services) - _MOST_ROWS} more", "dim"))
    return table


def show(console: Console, overview: Overview) -> None:
    if console.is_terminal:
        console.print(draw(overview))
        return
    with console.capture() as captured:
        console.print(draw(overview))
    print("\n".join(line.rstrip() for line in captured.get().splitlines()), flush=True)
