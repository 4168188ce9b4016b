"""The `proxy` subresource of pods and Services, and the relaying that aggregated APIs share with it."""

from collections.abc import Iterable, Mapping
from typing import Any

from aiohttp import web

from covey.api.errors import BadRequest, Unavailable
from covey.api.objects import Key, Obj
from covey.api.pods import ip_of
from covey.api.resources import PODS, Resource
from covey.apiserver.http import codec
from covey.apiserver.http.connections import hold_descriptors
from covey.apiserver.local_client import LocalClient
from covey.apiserver.outbound import CallFailed, Outbound
from covey.apiserver.request_info import RequestInfo

_NOT_RELAYED = frozenset(
    [
        "authorization",
        "connection",
        "content-length",
        "expect",
        "host",
        "keep-alive",
        "proxy-authorization",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
    ]
)


def split_target(text: str) -> tuple[str, str, str]:
    """The scheme, name and port in `[SCHEME:]NAME[:PORT]`."""
    parts = text.split(":")
    if len(parts) > 3 or (len(parts) == 3 and parts[0] not in ("", "http", "https")):
        raise BadRequest(f'invalid request "{text}": write [SCHEME:]NAME[:PORT]')
    scheme, name, port = parts if len(parts) == 3 else ("", *parts, "")[:3]
    return scheme or "http", name, port


def proxied_path(request: web.Request) -> str:
    """What follows /api/v1/namespaces/NAMESPACE/RESOURCE/NAME/proxy."""
    return "/" + "".join(request.rel_url.raw_path.split("/", 8)[8:])


async def serve_proxy(
    request: web.Request, info: RequestInfo, resource: Resource, client: LocalClient
) -> web.StreamResponse:
    scheme, name, port = split_target(info.name)
    key, outbound = Key(info.namespace, name), client.registry.outbound
    target = await client.get(resource, key)
    try:
        if resource is PODS:
            address = _pod_address(target, port)
        else:
            address = outbound.endpoint(key, int(port) if port.isdecimal() else port)
    except CallFailed as error:
        raise Unavailable(str(error)) from None
    url = f"{scheme}://{address[0]}:{address[1]}{proxied_path(request)}"
    return await relay(request, outbound, url, address, (), ssl=False)


def _pod_address(pod: Obj, port: str) -> tuple[str, int]:
    declared = (each["containerPort"] for c in pod["spec"]["containers"] for each in c.get("ports", ()))
    if not ip_of(pod) or (port and not port.isdecimal()):
        raise BadRequest("the pod has no address yet" if not ip_of(pod) else f"invalid port {port!r}")
    return ip_of(pod), int(port or next(declared, 80))


async def relay(
    request: web.Request,
    outbound: Outbound,
    url: str,
    address: tuple[str, int],
    added: Iterable[tuple[str, str]],
    **options: Any,
) -> web.StreamResponse:
    """Sends the request on without its credentials, and streams the answer back."""
    if "Upgrade" in request.headers:
        raise BadRequest("covey does not relay upgraded connections: use port-forward")
    query, body = request.rel_url.raw_query_string, await codec.read_body(request)
    options |= {"headers": [*_relayed(request.headers), *added], "data": body or None}
    try:
        with hold_descriptors(request, 1):
            async with outbound.request(
                request.method, f"{url}?{query}" if query else url, address, **options
            ) as answer:
                response = web.StreamResponse(status=answer.status, headers=_relayed(answer.headers))
                await response.prepare(request)
                async for chunk in answer.content.iter_any():
                    await response.write(chunk)
    except CallFailed as error:
        raise Unavailable(f"error trying to reach service: {error}") from None
    return response


def _relayed(headers: Mapping[str, str]) -> list[tuple[str, str]]:
    """A client must not be able to name itself to an aggregated API."""
    return [
        (name, value)
        for name, value in headers.items()
        if name.lower() not in _NOT_RELAYED and not name.lower().startswith(("x-remote-", "impersonate-"))
    ]
