"""Reads the objects that `covey why` needs, and the log lines that its answer quotes."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from covey.api.errors import ApiError
from covey.api.objects import Key, key_of, name_of, namespace_of
from covey.api.resources import NAMESPACES, Resource
from covey.client.http import HttpClient
from covey.client.pod_streams import LogOptions
from covey.ops.cluster_reader import read_cluster
from covey.ops.lookup import find_object, require_namespace
from covey.ops.pod_logs import read_log
from covey.ops.readiness import WORKLOADS, readiness, resource_of, top_level_workloads
from covey.ops.timeline.reader import read_last_lines, read_restart_loops
from covey.ops.timeline.restart_loops import RestartLoop
from covey.ops.why.diagnose import RESOURCES_TO_READ, diagnose, diagnose_readiness
from covey.ops.why.reason import LogSource, Reason
from covey.ops.why.restart_loops import loops_of, with_restart_loops

_QUOTED_LINES, _QUOTED_WIDTH = 8, 240
_MAX_EXPLAINED = 10


async def explain_object(client: HttpClient, reference: str, namespace: str) -> Reason:
    resource, obj = await find_object(client, reference, namespace)
    state = await read_cluster(
        client, RESOURCES_TO_READ, name_of(obj) if resource == NAMESPACES else namespace_of(obj)
    )
    obj = state.get(resource, key_of(obj)) or obj
    reason = diagnose(resource, obj, state)
    if resource in WORKLOADS:
        reason = with_restart_loops(reason, obj, state, await read_restart_loops(client))
    return await _quote_logs(client, reason)


async def explain_unready(client: HttpClient, workloads: Sequence[tuple[Resource, Key]]) -> list[Reason]:
    state, loops = await read_cluster(client, RESOURCES_TO_READ), await read_restart_loops(client)
    found = filter(None, (state.get(*workload) for workload in workloads[:_MAX_EXPLAINED]))
    unquoted = (with_restart_loops(diagnose_readiness(obj, state), obj, state, loops) for obj in found)
    reasons = await asyncio.gather(*(_quote_logs(client, reason) for reason in unquoted))
    if len(workloads) > _MAX_EXPLAINED:
        reasons.append(Reason(f"{len(workloads) - _MAX_EXPLAINED} more workloads are not ready"))
    return reasons


async def explain_all(client: HttpClient, namespace: str = "") -> list[Reason]:
    """Explain every workload that is not ready, or has a container that has just crashed."""
    await require_namespace(client, namespace)
    state, loops = await read_cluster(client, WORKLOADS, namespace), await read_restart_loops(client)
    troubled = [
        (resource_of(obj), key_of(obj))
        for obj in top_level_workloads(state)
        if not readiness(obj, state).ready or loops_of(obj, state, loops)
    ]
    return await explain_unready(client, troubled) if troubled else []


async def _quote_logs(client: HttpClient, reason: Reason) -> Reason:
    reason = replace(reason, causes=[await _quote_logs(client, cause) for cause in reason.causes])
    if reason.log is None:
        return reason
    try:
        lines = await _last_lines(client, reason.log)
    except ApiError:  # no log yet, or none under --simulate
        return reason
    return replace(reason, excerpt=[line[:_QUOTED_WIDTH] for line in lines[-_QUOTED_LINES:]])


async def _last_lines(client: HttpClient, source: LogSource | RestartLoop) -> list[str]:
    if isinstance(source, RestartLoop):
        return await read_last_lines(client, source)
    options = LogOptions(previous=source.previous, tail_lines=_QUOTED_LINES)
    return (await read_log(client, source.pod, source.container, options)).splitlines()
