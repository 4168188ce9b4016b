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
from covey.ops.lookup import find_object
from covey.ops.pod_logs import read_log
from covey.ops.readiness import WORKLOADS, readiness, resource_of, top_level_workloads
from covey.ops.why.diagnose import RESOURCES_TO_READ, diagnose, diagnose_readiness
from covey.ops.why.reason import Reason

_QUOTED_LINES, _QUOTED_WIDTH = 8, 240
_MAX_EXPLAINED = 10


async def explain_object(client: HttpClient, reference: str, namespace: str) -> Reason:
    resource, obj = await find_object(client, reference, namespace)
    state = await read_cluster(
        client, RESOURCES_TO_READ, name_of(obj) if resource == NAMESPACES else namespace_of(obj)
    )
    return await _quote_logs(client, diagnose(resource, state.get(resource, key_of(obj)) or obj, state))


async def explain_unready(client: HttpClient, workloads: Sequence[tuple[Resource, Key]]) -> list[Reason]:
    state = await read_cluster(client, RESOURCES_TO_READ)
    found = filter(None, (state.get(*workload) for workload in workloads[:_MAX_EXPLAINED]))
    reasons = await asyncio.gather(*(_quote_logs(client, diagnose_readiness(obj, state)) for obj in found))
    if len(workloads) > _MAX_EXPLAINED:
        reasons.append(Reason(f"{len(workloads) - _MAX_EXPLAINED} more workloads are not ready"))
    return reasons


async def explain_all(client: HttpClient) -> list[Reason]:
    """Explain every workload that is not ready."""
    state = await read_cluster(client, WORKLOADS)
    unready = [obj for obj in top_level_workloads(state) if not readiness(obj, state).ready]
    return await explain_unready(client, [(resource_of(obj), key_of(obj)) for obj in unready])


async def _quote_logs(client: HttpClient, reason: Reason) -> Reason:
    reason = replace(reason, causes=[await _quote_logs(client, cause) for cause in reason.causes])
    if reason.log is None:
        return reason
    pod, container, previous = reason.log
    try:
        text = await read_log(client, pod, container, LogOptions(previous=previous, tail_lines=_QUOTED_LINES))
    except ApiError:  # no log yet, or none under --simulate
        return reason
    return replace(reason, excerpt=[line[:_QUOTED_WIDTH] for line in text.splitlines()[-_QUOTED_LINES:]])
