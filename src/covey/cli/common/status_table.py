"""Renders an `Overview` as a table of workloads by zones. No text is interpreted as markup."""

import sys
from collections.abc import Iterable, Iterator, Sequence

from rich.console import Console, Group, RenderableType
from rich.segment import SegmentLines
from rich.table import Table
from rich.text import Text

from covey.api.terminal_text import printable
from covey.faults.view import FaultView, remarks
from covey.ops.names import join_names
from covey.ops.status import (
    LOOPS_WITH_LINES,
    NodeView,
    Overview,
    PodView,
    RestartLoopView,
    ServiceView,
    WorkloadView,
)

_MAX_PODS_PER_CELL = 8
_MAX_ROWS = 30
_MAX_NAMES = 8
_QUOTED_LINES = 3
_NO_NODE = "(no node)"
_TRANSIENT_STATES = ("Pending", "Starting", "ContainerCreating", "NotReady", "SchedulingGated", "Terminating")


def make_console() -> Console:
    """Return a console that does not wrap lines in a pipe, so that they can be searched."""
    width = None if sys.stdout.isatty() else 10_000
    return Console(width=width, markup=False, highlight=False, emoji=False)


def render_overview(overview: Overview) -> RenderableType:
    parts: list[RenderableType] = [_workloads(overview)]
    if overview["services"]:
        parts += [Text(), _services(overview["services"])]
    if overview["networkPolicies"]:
        parts += [Text(), _names("network policies", overview["networkPolicies"], "")]
    if overview["unboundClaims"]:
        parts += [Text(), _names("claims with no volume yet", overview["unboundClaims"], "yellow")]
    if overview["restartLoops"]:
        parts += [Text(), *_restart_loops(overview["restartLoops"])]
    if overview["faultDetails"]:
        parts += [Text(), *map(_fault, overview["faultDetails"])]
    return Group(*parts)


def _names(title: str, keys: Sequence[str], style: str) -> Text:
    names = [key.removeprefix("default/") for key in keys]
    return _text(f"{title}: {join_names(names, _MAX_NAMES)}", style)


def _restart_loops(loops: Sequence[RestartLoopView]) -> Iterator[Text]:
    for loop in loops[:LOOPS_WITH_LINES]:
        where = "" if loop["namespace"] == "default" else f" (in {loop['namespace']})"
        label = "restart loop" if loop["crashes"] > 1 else "crash"
        yield _text(f"{label}{where}: {loop['description']}", "red")
        yield from (_text(f"  | {line}", "dim") for line in loop["lastLines"][-_QUOTED_LINES:])
    if len(loops) > LOOPS_WITH_LINES:
        yield _text(f"and {len(loops) - LOOPS_WITH_LINES} more containers have crashed", "dim")


def _fault(view: FaultView) -> Text:
    return _text(f"fault: {view['description']} ({'; '.join([view['id'], *remarks(view)])})", "bold red")


def render_within_height(console: Console, overview: Overview, height: int) -> RenderableType:
    """Render at most `height` lines. Lines are dropped from the middle, so the faults always show."""
    lines = console.render_lines(render_overview(overview), pad=False)
    if len(lines) > height:
        faults = len(overview["faultDetails"])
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


def _workloads(overview: Overview) -> Table:
    pods = [pod for workload in overview["workloads"] for pod in workload["pods"]]
    zones = sorted({node["zone"] for node in overview["nodes"]} | set(map(_column, pods)), key=_no_node_last)
    table = _table(Text(), *(_heading(zone, overview["nodes"]) for zone in zones))
    for workload in overview["workloads"]:
        groups: dict[str | None, list[PodView]] = {None: []}
        for pod in workload["pods"]:
            groups.setdefault(pod["group"], []).append(_shortened(pod, workload))
        table.add_row(_title(workload), *_cells(groups.pop(None), zones))
        for group in list(groups)[:_MAX_ROWS]:
            table.add_row(_text(f"  group {group}"), *_cells(groups[group], zones))
        if len(groups) > _MAX_ROWS:
            table.add_row(_text(f"  and {len(groups) - _MAX_ROWS} more groups", "dim"))
    if not overview["workloads"]:
        table.add_row(_text("no workloads", "dim"))
    return table


def _shortened(pod: PodView, workload: WorkloadView) -> PodView:
    """A DisaggregatedSet's names would fill the screen. The row gives the slice and the revision."""
    if workload["kind"] != "DisaggregatedSet":
        return pod
    name = pod["name"].removeprefix(f"{workload['name']}-").split("-", 2)[-1]
    return {**pod, "name": name, "dnsName": None}


def _column(pod: PodView) -> str:
    return pod["zone"] if pod["node"] else _NO_NODE


def _no_node_last(zone: str) -> tuple[bool, str]:
    return zone == _NO_NODE, zone


def _heading(zone: str, nodes: Iterable[NodeView]) -> Text:
    names = [_node(node) for node in sorted(nodes, key=lambda n: n["ready"]) if node["zone"] == zone]
    shown = names if len(names) <= 2 else [names[0], _text(f"+{len(names) - 1}", "dim")]
    return Text("\n").join([_text(zone or "(no zone)", "bold"), Text(" ").join(shown)])


def _node(node: NodeView) -> Text:
    if not node["ready"]:
        return _text(f"{node['name']} (down)", "red")
    return _text(f"{node['name']} (cordoned)", "yellow") if node["cordoned"] else _text(node["name"], "dim")


def _name_with_namespace(view: WorkloadView | ServiceView) -> str:
    return view["name"] if view["namespace"] == "default" else f"{view['name']} ({view['namespace']})"


def _title(workload: WorkloadView) -> Text:
    kind = "lws" if workload["kind"] == "LeaderWorkerSet" else workload["kind"].lower()
    summary = _text(
        workload["summary"].replace(" pods ready", ""), "green" if workload["ready"] else "yellow"
    )
    return Text(" ").join([_text(f"{kind}/{_name_with_namespace(workload)}", "bold"), summary])


def _cells(pods: Sequence[PodView], zones: Iterable[str]) -> list[Text]:
    return [_cell([pod for pod in pods if _column(pod) == zone]) for zone in zones]


def _cell(pods: list[PodView]) -> Text:
    if len(pods) <= _MAX_PODS_PER_CELL:
        return Text("\n").join(map(_pod, pods))
    shown = sorted(pods, key=lambda pod: pod["ready"])[: _MAX_PODS_PER_CELL - 1]
    return Text("\n").join([*map(_pod, shown), _text(f"  and {len(pods) - len(shown)} more", "dim")])


def _pod(pod: PodView) -> Text:
    """Show a pod under its DNS name if it has one, with its state and restart count."""
    state = pod["state"]
    style = "green" if state in ("Ready", "Succeeded") else "yellow" if state in _TRANSIENT_STATES else "red"
    parts = [_text("●" if pod["ready"] else "○", style), _text(pod["dnsName"] or pod["name"])]
    if not pod["ready"]:
        parts.append(_text(state, style))
    if pod["restarts"]:
        parts.append(_text(f"↻{pod['restarts']}", "yellow"))
    if pod["stale"]:
        parts.append(_text("stale image", "yellow"))
    return Text(" ").join(parts)


def _services(services: Sequence[ServiceView]) -> Table:
    table = _table(*(_text(name, "bold") for name in ("service", "address", "ports", "endpoints", "")))
    for service in services[:_MAX_ROWS]:
        notes = [f"affinity {service['affinity']}"] if service["affinity"] else []
        notes += [f"on the host at {', '.join(service['hostAddresses'])}"] if service["hostAddresses"] else []
        count = service["readyEndpoints"]
        names = map(_text, (_name_with_namespace(service), service["address"], " ".join(service["ports"])))
        table.add_row(*names, _text(str(count), "" if count else "yellow"), _text("; ".join(notes)))
    if len(services) > _MAX_ROWS:
        table.add_row(_text(f"and {len(services) - _MAX_ROWS} more", "dim"))
    return table


def print_overview(console: Console, overview: Overview) -> None:
    if console.is_terminal:
        console.print(render_overview(overview))
        return
    with console.capture() as captured:
        console.print(render_overview(overview))
    print("\n".join(line.rstrip() for line in captured.get().splitlines()), flush=True)
