"""Serves the APIs that APIServices add: checks that each is available, lists it, and relays its requests."""

import asyncio
import ssl
import time
from contextlib import suppress

import orjson
from aiohttp import web

from covey.api.errors import ApiError, Unavailable
from covey.api.objects import Key, Obj, name_of, set_condition
from covey.api.resources import API_SERVICES, CONFIG_MAPS, ENDPOINT_SLICES
from covey.api.selectors import EVERYTHING
from covey.api.verbs import PatchType, WriteOptions
from covey.apiserver.auth.certificates import issue_client_certificate
from covey.apiserver.auth.default_roles import AUTHENTICATION_CONFIG_MAP
from covey.apiserver.auth.user import MASTERS, UserInfo
from covey.apiserver.http.proxy import relay
from covey.apiserver.local_client import LocalClient
from covey.apiserver.outbound import CallFailed, client_tls_context, read_body
from covey.linux.threads import ThreadPool

_CLIENT_NAME = "front-proxy-client"
_PROBE_SECONDS, _RETRY_SECONDS, _RECHECK_SECONDS = 5, 1, 30
_MAX_DISCOVERY_BYTES = 1 << 20
_THREAD = ThreadPool("aggregator")


class Aggregator:
    def __init__(self, client: LocalClient) -> None:
        self._client = client
        self._outbound = client.registry.outbound
        self._key_pem = ""
        #: By APIService: its APIResourceList, while it is available.
        self._listed: dict[str, Obj] = {}
        self._changed = asyncio.Event()

    def find(self, group: str, version: str) -> Obj | None:
        found = self._client.store.caches[API_SERVICES.id].get(Key("", f"{version}.{group}"))
        return found if found and "service" in found["spec"] else None

    def listings(self) -> dict[tuple[str, str], Obj | None]:
        """By group and version: the resources, or None while they are unavailable."""
        return {
            (each["spec"]["group"], each["spec"]["version"]): self._listed.get(name_of(each))
            for each in self._remote()
        }

    async def serve(self, request: web.Request, api_service: Obj, user: UserInfo) -> web.StreamResponse:
        try:
            if name_of(api_service) not in self._listed:
                raise CallFailed
            url, address = self._locate(api_service)
            tls = await self._tls(api_service)
        except CallFailed:
            raise Unavailable("the server is currently unable to handle the request") from None
        return await relay(
            request, self._outbound, url + request.rel_url.raw_path, address, _identity(user), ssl=tls
        )

    async def run(self) -> None:
        for resource in (API_SERVICES, ENDPOINT_SLICES):
            self._client.store.add_write_handler(resource.id, self._on_change)
        ca_pem, self._key_pem = await _THREAD.run(issue_client_certificate, _CLIENT_NAME)
        while True:
            self._changed.clear()
            pause = _RETRY_SECONDS
            with suppress(ApiError):
                available = await asyncio.gather(*map(self._check, self._remote()))
                await self._publish_authority(ca_pem)  # last, since a webhook may refuse it
                pause = _RECHECK_SECONDS if all(available) else pause
            with suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), pause)

    def _on_change(self, old: Obj | None, new: Obj | None) -> None:
        obj = new or old or {}
        services = (each["spec"]["service"] for each in self._remote())
        if obj["kind"] == API_SERVICES.kind or any(
            s.get("namespace") == obj["metadata"]["namespace"] for s in services
        ):
            self._changed.set()

    def _remote(self) -> list[Obj]:
        stored = self._client.store.latest_in(API_SERVICES.id, EVERYTHING)
        return [each for each in stored if {"service", "group", "version"} <= each["spec"].keys()]

    async def _publish_authority(self, ca_pem: str) -> None:
        """Extension servers read here whom to believe about a request's user."""
        lists = {
            "allowed-names": _CLIENT_NAME,
            "username-headers": "X-Remote-User",
            "group-headers": "X-Remote-Group",
            "extra-headers-prefix": "X-Remote-Extra-",
        }
        data = {f"requestheader-{name}": f'["{value}"]' for name, value in lists.items()}
        data |= {"requestheader-client-ca-file": ca_pem, "client-ca-file": self._client.credentials.ca_pem}
        body = {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": AUTHENTICATION_CONFIG_MAP._asdict(),
            "data": data,
        }
        options = WriteOptions(field_manager="kube-apiserver", force=True)
        await self._client.patch(
            CONFIG_MAPS, AUTHENTICATION_CONFIG_MAP, body, PatchType.APPLY, options=options
        )

    async def _check(self, api_service: Obj) -> bool:
        name, outcome = name_of(api_service), ("False", "MissingEndpoints", "")
        try:
            url, address = self._locate(api_service)
            outcome = "False", "FailedDiscoveryCheck", f"failing or missing response from {url}: "
            self._listed[name] = await self._discover(api_service, url, address)
            outcome = "True", "Passed", "all checks passed"
        except (CallFailed, TimeoutError) as error:
            self._listed.pop(name, None)
            outcome = *outcome[:2], outcome[2] + (str(error) or "timed out")
        condition = {"type": "Available", **dict(zip(("status", "reason", "message"), outcome, strict=True))}
        conditions = set_condition(api_service.get("status", {}).get("conditions"), condition, time.time())
        await self._client.patch(
            API_SERVICES, Key("", name), {"status": {"conditions": conditions}}, subresource="status"
        )
        return name in self._listed

    async def _discover(self, api_service: Obj, url: str, address: tuple[str, int]) -> Obj:
        url += "/apis/{group}/{version}".format_map(api_service["spec"])
        options = {
            "headers": _identity(UserInfo("system:kube-aggregator", (MASTERS,))),
            "ssl": await self._tls(api_service),
        }
        async with (
            asyncio.timeout(_PROBE_SECONDS),
            self._outbound.request("GET", url, address, **options) as answer,
        ):
            if answer.status >= 300:
                raise CallFailed(f"bad status {answer.status}")
            listing = orjson.loads(await read_body(answer, _MAX_DISCOVERY_BYTES))
        resources = listing.get("resources") if isinstance(listing, dict) else None
        usable = (
            each for each in resources or () if isinstance(each, dict) and isinstance(each.get("name"), str)
        )
        return {"resources": list(usable)}

    def _locate(self, api_service: Obj) -> tuple[str, tuple[str, int]]:
        service = api_service["spec"]["service"]
        key, port = Key(service.get("namespace", ""), service.get("name", "")), service.get("port", 443)
        return f"https://{key.name}.{key.namespace}.svc:{port}", self._outbound.endpoint(key, port)

    async def _tls(self, api_service: Obj) -> ssl.SSLContext:
        spec = api_service["spec"]
        return await client_tls_context(
            spec.get("caBundle", ""), self._key_pem, not spec.get("insecureSkipTLSVerify")
        )


def _identity(user: UserInfo) -> list[tuple[str, str]]:
    return [("X-Remote-User", user.name), *(("X-Remote-Group", group) for group in user.groups)]
