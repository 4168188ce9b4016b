"""Lays a timeline out as lanes: one for each pod's name, with bars for its states, and bands for faults."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from covey.api.cluster_state import natural_order
from covey.api.objects import Key, Obj
from covey.ops.timeline.entries import is_failed_exit


@dataclass(slots=True)
class Span:
    #: A bar's state, or a fault's description.
    label: str
    start: float
    end: float


@dataclass(slots=True)
class Lane:
    key: Key
    workload: str = ""
    bars: list[Span] = field(default_factory=list)
    faults: list[Span] = field(default_factory=list)
    #: The time and message of each exit that was not a success.
    exits: list[tuple[float, str]] = field(default_factory=list)
    state: str = ""
    #: Containers that have exited, and not started again.
    down: set[str] = field(default_factory=set)

    def enter(self, state: str, time: float, end: float) -> None:
        """An empty state is a gap: there is no such pod, or the cluster is stopped."""
        if state != self.state:
            if self.state:
                self.bars[-1].end = time
            if state:
                self.bars.append(Span(state, time, end))
            self.state = state


def lay_out(entries: Sequence[Obj], others: Iterable[Key], end: float) -> tuple[list[Lane], list[Span]]:
    """Returns the lanes in order, and every fault. `others` are pods that get a lane even with no entry."""
    lanes = {key: Lane(key) for key in others}
    for entry in entries:
        if entry["kind"] == "Pod" and entry["type"] != "Event":
            key = Key(entry["namespace"], entry["name"])
            lane = lanes.setdefault(key, Lane(key))
            lane.workload = entry["workload"]
            lane.enter(_next_state(lane, entry), entry["time"], end)
            if is_failed_exit(entry):
                lane.exits.append((entry["time"], entry["message"]))
        elif entry["type"] in ("ClusterStopped", "ClusterStarted"):
            for lane in lanes.values():
                lane.enter("", entry["time"], end)
    faults = _place_faults(entries, {str(key): lane for key, lane in lanes.items()}, end)
    ordered = sorted(lanes.values(), key=lambda n: (n.key.namespace, n.workload, natural_order(n.key)))
    return ordered, faults


def _next_state(lane: Lane, entry: Obj) -> str:
    match entry["type"]:
        case "Created":
            lane.down.clear()
            return "starting"
        case "Started":
            lane.down.discard(entry["container"])
            return "dead" if lane.down else "starting" if lane.state in ("dead", "") else lane.state
        case "Exited" if entry.get("exitCode") != 0 or not entry.get("init"):
            lane.down.add(entry["container"])
            return "dead"
        case "NotReady" | "Terminating" if lane.state in ("ready", ""):
            return "unready"
        case other:
            return {"Ready": "ready", "Failed": "dead", "Succeeded": "done", "Deleted": ""}.get(
                other, lane.state
            )


def _place_faults(entries: Sequence[Obj], lanes: dict[str, Lane], end: float) -> list[Span]:
    """A fault that is made of others, as `random` is, gets no band of its own."""
    parents = {entry.get("partOf") for entry in entries}
    faults: list[Span] = []
    active: dict[str, tuple[Span, set[str]]] = {}

    def add_band(id: str, pod: str) -> None:
        if id in active and id not in parents and pod in lanes and pod not in active[id][1]:
            active[id][1].add(pod)
            lanes[pod].faults.append(active[id][0])

    for entry in entries:
        if entry["type"] == "FaultStarted":
            if entry["name"] not in active:  # or it has outlived a restart of the cluster
                faults.append(Span(entry["message"].partition(": ")[2], entry["time"], end))
                active[entry["name"]] = faults[-1], set()
            for pod in entry["pods"]:
                add_band(entry["name"], pod)
        elif entry["type"] == "FaultEnded" and entry["name"] in active:
            active.pop(entry["name"])[0].end = entry["time"]
        for id in entry.get("faults", ()):
            add_band(id, f"{entry['namespace']}/{entry['name']}")
    return faults
