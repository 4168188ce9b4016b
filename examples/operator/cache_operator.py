"""A kopf operator that keeps a StatefulSet for each Cache, and has a webhook of each kind."""

import asyncio
import os
import ssl
from pathlib import Path

import aiohttp
import kopf

ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"


@kopf.on.startup()
def configure(settings, **_):
    settings.admission.server = kopf.WebhookServer(
        addr="0.0.0.0", port=9443, certfile="/operator/pem", pkeyfile="/operator/pem"
    )
    settings.networking.request_timeout = settings.networking.connect_timeout = 2
    settings.watching.client_timeout = 5


@kopf.on.mutate("example.com", "caches", id="default")
def default_replicas(spec, patch, **_):
    if "replicas" not in spec:
        patch.spec["replicas"] = 1


@kopf.on.validate("example.com", "caches", id="odd")
def require_a_majority(spec, **_):
    if spec["replicas"] % 2 == 0:
        raise kopf.AdmissionError("replicas must be odd", code=422)


@kopf.on.event("example.com", "caches")
async def reconcile(event, name, namespace, spec, **_):
    if event["type"] == "DELETED":
        return
    container = {"name": "cache", "image": "host", "command": ["sleep", "infinity"]}
    template = {"metadata": {"labels": {"cache": name}}, "spec": {"containers": [container]}}
    members = {
        "apiVersion": "apps/v1",
        "kind": "StatefulSet",
        "metadata": {"name": name},
        "spec": {
            "replicas": spec["replicas"],
            "selector": {"matchLabels": {"cache": name}},
            "template": template,
        },
    }
    kopf.append_owner_reference(members)
    await apply(f"/apis/apps/v1/namespaces/{namespace}/statefulsets/{name}", members)


async def apply(path, obj):
    token = await asyncio.to_thread(Path(ACCOUNT, "token").read_text)
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/apply-patch+yaml"}
    tls = ssl.create_default_context(cafile=f"{ACCOUNT}/ca.crt")
    url = f"https://{os.environ['KUBERNETES_SERVICE_HOST']}{path}?fieldManager=caches"
    async with aiohttp.ClientSession(raise_for_status=True) as session:
        await session.patch(url, json=obj, headers=headers, ssl=tls)
