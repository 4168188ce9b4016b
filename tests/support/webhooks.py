"""A webhook server on loopback, and a namespace whose writes it sees, on covey or on kube-apiserver."""

import asyncio
import base64
import inspect
import json
import secrets
import socket
import ssl
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

from aiohttp import web

from covey.api import resources as r
from covey.api.errors import NotFound
from covey.api.objects import Key, key_of, name_of
from covey.api.verbs import WriteOptions
from covey.apiserver.auth.certificates import issue_certificates
from covey.apiserver.outbound import load_key
from covey.client.http import HttpClient
from covey.client.kubeconfig import load_kubeconfig
from tests.support.waiting import eventually

DRY = WriteOptions(dry_run=True)
POD_TEMPLATES = r.Resource("", "v1", "PodTemplate", "podtemplates")


def patched(*operations):
    return {"patchType": "JSONPatch", "patch": base64.b64encode(json.dumps(operations).encode()).decode()}


def add(path, value):
    return patched({"op": "add", "path": path, "value": value})


def rule(resources="configmaps", operations="*", group="", version="*"):
    lists = {"resources": resources, "operations": operations, "apiVersions": version}
    return {"apiGroups": [group]} | {field: words.split() for field, words in lists.items()}


class Sandbox:
    def __init__(self, client, url, ca_pem):
        self.client, self.namespace = client, f"n{secrets.token_hex(4)}"
        self.selector = {"matchLabels": {"kubernetes.io/metadata.name": self.namespace}}
        self.reviews, self.warnings = [], []
        self.options = WriteOptions(field_manager="test", on_warning=self.warnings.append)
        self._url, self._ca_bundle = url, base64.b64encode(ca_pem.encode()).decode()
        self._handlers, self._cluster_scoped = {}, []

    def key(self, name="a"):
        return Key(self.namespace, name)

    async def create(self, resource, name="a", *, options=None, labels=None, **fields):
        namespace = self.namespace if resource.namespaced else ""
        metadata = {"name": name, "namespace": namespace, "labels": labels or {}}
        obj = {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata, **fields}
        made = await self.client.create(
            resource, obj, replace(options or self.options, on_warning=self.warnings.append)
        )
        if not resource.namespaced:
            self._cluster_scoped.append((resource, made))
        return made

    async def patch(self, resource, patch, *arguments, name="a", **keywords):
        return await self.client.patch(
            resource, self.key(name), patch, *arguments, options=self.options, **keywords
        )

    def client_config(self, name, handler):
        """`handler` gets the review's request, and returns what to add to a response that allows it."""
        self._handlers[name] = handler
        return {"url": f"{self._url}/{name}", "caBundle": self._ca_bundle}

    def hook(self, name, handler=lambda _: {}, *rules, **fields):
        common = {
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
            "namespaceSelector": self.selector,
        }
        config = self.client_config(name, handler)
        return {
            "name": f"{name}.example.com",
            "clientConfig": config,
            "rules": rules or [rule()],
            **common,
            **fields,
        }

    async def install(self, resource, *hooks):
        """Returns once they are in force, as shown by a call to one more hook that comes after them."""
        seen = []
        last = self.hook(
            "installed", lambda request: seen.append(request) or {}, rule("podtemplates", "CREATE")
        )
        await self.create(resource, f"{self.namespace}-{len(self._cluster_scoped)}", webhooks=[*hooks, last])

        async def is_called():
            await self.create(
                POD_TEMPLATES, options=DRY, template={"spec": {"containers": [{"name": "c", "image": "i"}]}}
            )
            return seen

        await eventually(is_called)
        self.reviews.clear()
        self.warnings.clear()

    async def define(self, *versions, conversion=None):
        """Creates a definition, and returns a resource for each version. The first is stored."""
        group = f"{self.namespace}.example.com"
        listed = [{"served": True, "storage": index == 0, **each} for index, each in enumerate(versions)]
        spec = {
            "group": group,
            "scope": "Namespaced",
            "names": {"plural": "widgets", "kind": "Widget"},
            "versions": listed,
        }
        await self.create(
            r.CRDS, f"widgets.{group}", spec=spec | ({"conversion": conversion} if conversion else {})
        )
        resources = [r.Resource(group, each["name"], "Widget", "widgets") for each in versions]
        await eventually(lambda: self.client.list(resources[0]))
        return resources

    async def answer(self, request):
        review, name = await request.json(), request.match_info["name"]
        if name != "installed":
            self.reviews.append((name, review["request"]))
        response = self._handlers[name](review["request"])
        response = await response if inspect.isawaitable(response) else response
        if isinstance(response, web.Response):
            return response
        common = {"uid": review["request"]["uid"]} | (
            {"allowed": True} if "operation" in review["request"] else {}
        )
        return web.json_response({**review, "request": None, "response": common | response})

    async def clean_up(self):
        for resource, obj in reversed(self._cluster_scoped):
            if resource is not r.NAMESPACES or name_of(obj) != self.namespace:
                with suppress(NotFound):
                    await self.client.delete(resource, key_of(obj))


@asynccontextmanager
async def sandbox_on(kubeconfig):
    ca_pem, key_pem = await asyncio.to_thread(issue_certificates)
    load_key(tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), key_pem)
    listener = socket.create_server(("127.0.0.1", 0))
    async with HttpClient(load_kubeconfig(kubeconfig)) as client:
        sandbox = Sandbox(client, f"https://127.0.0.1:{listener.getsockname()[1]}", ca_pem)
        (application := web.Application()).router.add_post("/{name}", sandbox.answer)
        await (runner := web.AppRunner(application, handler_cancellation=True, shutdown_timeout=0.1)).setup()
        await web.SockSite(runner, listener, ssl_context=tls).start()
        try:
            await sandbox.create(r.NAMESPACES, sandbox.namespace)
            yield sandbox
            await sandbox.clean_up()
        finally:
            await runner.cleanup()
