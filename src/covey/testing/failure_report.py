"""Collects what pytest shows beside a failed test: `covey why`, faults, events and the ends of pod logs."""

import asyncio

from covey.api.objects import Obj, dig, resource_version_of
from covey.api.pods import is_ready
from covey.api.resources import EVENTS, FAULTS, PODS
from covey.api.terminal_text import printable
from covey.client.http import HttpClient
from covey.client.pod_streams import LogOptions
from covey.faults.planner import active_faults
from covey.ops.cluster_reader import read_cluster
from covey.ops.pod_logs import relay_log, source_name, started_containers
from covey.ops.why.explain import explain_all

_MAX_PODS, _MAX_LINES, _MAX_EVENTS, _TIMEOUT_SECONDS = 20, 40, 60, 20


async def collect_failure_report(client: HttpClient) -> list[tuple[str, str]]:
    """Return the report's sections as (title, text)."""
    async with asyncio.timeout(_TIMEOUT_SECONDS):
        state = await read_cluster(client, (PODS, EVENTS, FAULTS))
        reasons = await explain_all(client)
        events = sorted(state.all(EVENTS), key=resource_version_of)[-_MAX_EVENTS:]
        sections = {
            "covey why": list(map(str, reasons)) or ["every workload is ready"],
            "covey faults": [f"{fault} ({fault.id})" for fault in active_faults(state)],
            "covey events": list(map(_event_line, events)),
        }
        for pod in sorted(state.all(PODS), key=is_ready)[:_MAX_PODS]:
            for status in started_containers(pod):
                name = status["name"]
                title = f"covey logs {source_name(pod, name)}"
                # The crash is in the previous log.
                if status["restartCount"] and "running" in status["state"]:
                    sections[f"{title} --previous"] = await _tail(client, pod, name, previous=True)
                sections[title] = await _tail(client, pod, name, previous=False)
    return [(title, printable("\n".join(lines))) for title, lines in sections.items() if lines]


async def _tail(client: HttpClient, pod: Obj, container: str, *, previous: bool) -> list[str]:
    lines: list[str] = []
    options = LogOptions(previous=previous, tail_lines=_MAX_LINES)
    await relay_log(client, pod, container, options, lambda _, line: lines.append(line))
    return lines


def _event_line(event: Obj) -> str:
    kind, name = (dig(event, "involvedObject", field, default="") for field in ("kind", "name"))
    fields = (event.get(field) or "" for field in ("lastTimestamp", "type", "reason"))
    repeats = f" (x{event['count']})" if event.get("count", 1) > 1 else ""
    return f"{' '.join(fields)} {kind.lower()}/{name}: {event.get('message', '')}{repeats}"
