"""Notices upstream's LeaderWorkerSet controller, which would fight covey's over the same objects."""

import asyncio
import time

from covey.api.errors import CoveyError
from covey.api.objects import Obj, key_of
from covey.api.resources import BUILT_IN, LEASES
from covey.api.selectors import Scope
from covey.client.protocol import Client
from covey.operator.lease import is_live
from covey.reconcile.informers import Informer

WEBHOOKS = next(resource for resource in BUILT_IN if resource.kind == "MutatingWebhookConfiguration")
UPSTREAM_WEBHOOKS = "lws-mutating-webhook-configuration"
UPSTREAM_LEASE = "b8b2488c.x-k8s.io"
#: Its webhook counts even while its controller is down, since it would rewrite or refuse covey's pods.
_SIGNS = {
    WEBHOOKS: Scope.parse(fields=f"metadata.name={UPSTREAM_WEBHOOKS}"),
    LEASES: Scope.parse(fields=f"metadata.name={UPSTREAM_LEASE}"),
}


async def refuse_rival(client: Client) -> None:
    """Raises CoveyError if upstream's controller is there now."""
    for resource, scope in _SIGNS.items():
        for obj in (await client.list(resource, scope)).items:
            if _betrays(obj):
                raise _refusal(obj)


async def watch_for_rival(client: Client) -> None:
    """Raises CoveyError as soon as it is there."""
    found: asyncio.Queue[Obj] = asyncio.Queue()

    def on_change(_: Obj | None, new: Obj | None) -> None:
        if new and _betrays(new):
            found.put_nowait(new)

    async with asyncio.TaskGroup() as group:
        for resource, scope in _SIGNS.items():
            informer = Informer(client, resource, scope)
            informer.on_change(on_change)
            group.create_task(informer.run())
        raise _refusal(await found.get())


def _betrays(obj: Obj) -> bool:
    """An uninstall can leave the Lease behind."""
    return obj["kind"] != LEASES.kind or is_live(obj, time.time())


def _refusal(sign: Obj) -> CoveyError:
    return CoveyError(
        f"upstream's LeaderWorkerSet controller is installed (see the {sign['kind']} {key_of(sign)}), "
        "and covey's will not run beside it. Uninstall it, or keep it and pass --only burst"
    )
