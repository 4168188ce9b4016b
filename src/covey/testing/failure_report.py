"""What to show beside a failed test: why things wait, the events, and the pods' last lines."""

import asyncio

from covey.api.objects import Obj, dig, key_of, resource_version_of
from covey.api.pods import is_ready
from covey.api.resources import EVENTS, FAULTS, PODS
from covey.api.text import printable
from covey.client.http import HttpClient
from covey.client.pod_streams import LogOptions
from covey.faults.planner import active_faults
from covey.ops.cluster_reader import read_cluster
from covey.ops.pod_logs import relay_log, source_name, started_containers
from covey.ops.readiness import WORKLOADS, readiness, resource_of, top_level_workloads
from covey.ops.why.command import explain

_PODS, _LINES, _EVENTS, _SECONDS = 20, 40, 60, 20


async def post_mortem(client: HttpClient) -> list[tuple[str, str]]:
    """(title, text) sections."""
    async with asyncio.timeout(_SECONDS):
        state = await read_cluster(client, (*WORKLOADS, EVENTS, FAULTS))
        lagging = [obj for obj in top_level_workloads(state) if not readiness(obj, state).ready]
        reasons = await explain(client, [(resource_of(obj), key_of(obj)) for obj in lagging])
        events = sorted(state.all(EVENTS), key=resource_version_of)[-_EVENTS:]
        sections = {
            "covey why": list(map(str, reasons)) or ["every workload is ready"],
            "covey faults": list(map(str, active_faults(state))),
            "covey events": list(map(_event_line, events)),
        }
        for pod in sorted(state.all(PODS), key=is_ready)[:_PODS]:
            for status in started_containers(pod):
                name = status["name"]
                title = f"covey logs {source_name(pod, name)}"
                if status["restartCount"] and "running" in status["state"]:  # what ended it is in there
                    sections[f"{title} --previous"] = await _tail(client, pod, name, previous=True)
                sections[title] = await _tail(client, pod, name, previous=False)
    return [(title, printable("\n".join(lines))) for title, lines in sections.items() if lines]


async def _tail(client: HttpClient, pod: Obj, container: str, *, previous: bool) -> list[str]:
    lines: list[str] = []
    options = LogOptions(previous=previous, tail_lines=_LINES)
    await relay_log(client, pod, container, options, lambda _, line: lines.append(line))
    return lines


def _event_line(event: Obj) -> str:
    kind, name = (dig(event, "involvedObject", field, default="") for field in ("kind", "name"))
    fields = (event.get(field) or "" for field in ("lastTimestamp", "type", "reason"))
    repeats = f" (x{event['count']})" if event.get("count", 1) > 1 else ""
    return f"{' '.join(fields)} {kind.lower()}/{name}: {event.get('message', '')}{repeats}"
