"""Detects upstream's LeaderWorkerSet controller, which would conflict with covey's over the same objects."""

import asyncio
import time

from covey.api.errors import CoveyError
from covey.api.objects import Obj, key_of
from covey.api.resources import LEASES, MUTATING_WEBHOOKS
from covey.api.selectors import Scope
from covey.client.interface import Client
from covey.operator.lease import is_live
from covey.reconcile.informers import Informer

UPSTREAM_WEBHOOKS = "lws-mutating-webhook-configuration"
UPSTREAM_LEASE = "b8b2488c.x-k8s.io"
#: Its webhook counts even while its controller is down, since it would rewrite or refuse covey's pods.
_UPSTREAM_OBJECTS = {
    MUTATING_WEBHOOKS: Scope.parse(fields=f"metadata.name={UPSTREAM_WEBHOOKS}"),
    LEASES: Scope.parse(fields=f"metadata.name={UPSTREAM_LEASE}"),
}


async def check_no_upstream_controller(client: Client) -> None:
    """Raise CoveyError if upstream's controller is installed."""
    for resource, scope in _UPSTREAM_OBJECTS.items():
        for obj in (await client.list(resource, scope)).items:
            if _is_active(obj):
                raise _conflict_error(obj)


async def watch_for_upstream_controller(client: Client) -> None:
    """Raise CoveyError as soon as upstream's controller appears."""
    found: asyncio.Queue[Obj] = asyncio.Queue()

    def on_change(_: Obj | None, new: Obj | None) -> None:
        if new and _is_active(new):
            found.put_nowait(new)

    async with asyncio.TaskGroup() as group:
        for resource, scope in _UPSTREAM_OBJECTS.items():
            informer = Informer(client, resource, scope)
            informer.on_change(on_change)
            group.create_task(informer.run())
        raise _conflict_error(await found.get())


def _is_active(obj: Obj) -> bool:
    """A webhook configuration always counts. A Lease counts only while held: an uninstall can leave it."""
    return obj["kind"] != LEASES.kind or is_live(obj, time.time())


def _conflict_error(obj: Obj) -> CoveyError:
    return CoveyError(
        f"upstream's LeaderWorkerSet controller is installed (see the {obj['kind']} {key_of(obj)}), "
        "and covey's will not run beside it. Uninstall it, or keep it and pass --only burst"
    )
