"""Registers the Node objects that `--nodes` and `--zones` ask for, as a kubelet registers its own."""

import asyncio
import time

from covey.api.objects import Key, Obj, annotations_of, dig, name_of
from covey.api.resources import NODES
from covey.api.well_known import HOSTNAME, ZONE
from covey.client.interface import Client
from covey.embedded.settings import ZONES, Settings
from covey.kubelet.node_status import initial_node
from covey.kubelet.node_status_controller import host_architecture

# This annotation marks the nodes that covey made. The zone label is reset only when the annotation is out of
# date, so a zone label that a user changed is kept.
_ASSIGNED_ZONE = "covey/assigned-zone"


async def register_nodes(client: Client, settings: Settings) -> None:
    """Create missing nodes, delete covey's surplus ones, and update those whose zone or address changed."""
    existing = {name_of(node): node for node in (await client.list(NODES)).items}
    zones = {f"node-{number}": ZONES[number % settings.zones] for number in range(settings.nodes)}
    await asyncio.gather(
        *(
            client.create(NODES, _node(n, zone, settings.address))
            for n, zone in zones.items()
            if n not in existing
        )
    )
    for name, node in existing.items():
        assigned = annotations_of(node).get(_ASSIGNED_ZONE)
        if assigned and name not in zones:
            await client.delete(NODES, Key("", name))
        elif assigned and assigned != zones[name]:
            moved = {"labels": {ZONE: zones[name]}, "annotations": {_ASSIGNED_ZONE: zones[name]}}
            await client.patch(NODES, Key("", name), {"metadata": moved})
        if (
            assigned
            and name in zones
            and _addresses(name, settings.address)[0] not in dig(node, "status", "addresses", default=())
        ):
            status = {"addresses": _addresses(name, settings.address)}
            await client.patch(NODES, Key("", name), {"status": status}, subresource="status")


async def registered_count(client: Client) -> int:
    """Return the least `--nodes` that would delete none of the nodes that covey has made."""
    made = [node for node in (await client.list(NODES)).items if _ASSIGNED_ZONE in annotations_of(node)]
    numbers = (name_of(node).removeprefix("node-") for node in made)
    return max((int(number) + 1 for number in numbers if number.isdigit()), default=0)


def _node(name: str, zone: str, address: str) -> Obj:
    """A node is Ready from the start. Otherwise each one that turned Ready would have the scheduler try
    every waiting pod on every node again."""
    labels = {HOSTNAME: name, ZONE: zone}
    node = {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels, "annotations": {_ASSIGNED_ZONE: zone}},
        "spec": {},
        "status": {"addresses": _addresses(name, address)},
    }
    return initial_node(node, host_architecture(), time.time())


def _addresses(name: str, address: str) -> list[Obj]:
    return [{"type": "InternalIP", "address": address}, {"type": "Hostname", "address": name}]
