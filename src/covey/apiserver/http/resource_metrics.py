"""Serves metrics.k8s.io, which `kubectl top` reads, in place of metrics-server."""

import time
from collections.abc import Collection, Mapping

import orjson
from aiohttp import web

from covey.api.errors import not_found
from covey.api.objects import Key, Obj, format_time, key_of, name_of
from covey.api.pods import node_of
from covey.api.resources import NODES, PODS, Resource
from covey.apiserver.http.codec import respond, respond_with_list
from covey.apiserver.http.reads import scope_of
from covey.apiserver.local_client import LocalClient
from covey.apiserver.request_info import RequestInfo
from covey.client.pod_usage import WINDOW_SECONDS, Usage, UsageProvider


async def serve_resource_metrics(
    request: web.Request, info: RequestInfo, resource: Resource, client: LocalClient, kubelet: object
) -> web.StreamResponse:
    """Gets or lists PodMetrics or NodeMetrics. A simulated cluster has no kubelet, and uses nothing."""
    of_pods = resource.namespaced
    subjects = (await client.list(PODS if of_pods else NODES, scope_of(info, request.query))).items
    pods = subjects if of_pods else (await client.list(PODS)).items
    used = await kubelet.usage(list(map(key_of, pods))) if isinstance(kubelet, UsageProvider) else {}
    fields = _pod_fields(used) if of_pods else _node_fields(subjects, pods, used)
    now = format_time(time.time())
    kind = {"kind": resource.kind, "apiVersion": resource.api_version}
    window = {"timestamp": now, "window": f"{WINDOW_SECONDS * 1000:g}ms"}
    items = [
        {**kind, "metadata": _metadata(subject, now), **window, **fields[key_of(subject)]}
        for subject in subjects
        if key_of(subject) in fields
    ]
    if info.verb == "list":
        empty = {**kind, "kind": resource.list_kind, "metadata": {}, "items": []}
        return await respond_with_list(request, empty, map(orjson.dumps, items))
    if not items:
        raise not_found(resource.id, info.name)
    return respond(items[0])


def _metadata(subject: Obj, now: str) -> Obj:
    meta = subject["metadata"]
    return {name: meta[name] for name in ("name", "namespace", "labels") if name in meta} | {
        "creationTimestamp": now
    }


def _pod_fields(used: Mapping[Key, Mapping[str, Usage]]) -> dict[Key, Obj]:
    return {
        key: {"containers": [{"name": name, "usage": _total([usage])} for name, usage in containers.items()]}
        for key, containers in used.items()
    }


def _node_fields(
    nodes: Collection[Obj], pods: Collection[Obj], used: Mapping[Key, Mapping[str, Usage]]
) -> dict[Key, Obj]:
    """A virtual node uses what its pods use."""
    by_node: dict[str, list[Usage]] = {}
    for pod in pods:
        by_node.setdefault(node_of(pod), []).extend(used.get(key_of(pod), {}).values())
    return {key_of(node): {"usage": _total(by_node.get(name_of(node), ()))} for node in nodes}


def _total(usages: Collection[Usage]) -> Obj:
    return {
        "cpu": f"{sum(usage.nanocores for usage in usages)}n",
        "memory": f"{sum(usage.working_set_bytes for usage in usages) // 1024}Ki",
    }
