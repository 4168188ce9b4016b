"""Wires NetworkPolicy into an embedded cluster. Its agent is imported only once a policy exists."""

from typing import TYPE_CHECKING

from covey.api.kinds.networkpolicy.enforcement import MARKED_NAMESPACE, NOT_ENFORCED
from covey.api.objects import annotations_of
from covey.api.resources import NAMESPACES, NETWORK_POLICIES
from covey.client.interface import Client
from covey.embedded.on_demand import OnDemand
from covey.reconcile.context import Context

if TYPE_CHECKING:
    from covey.linux.net.router import Router


def policy_agent(context: Context, router: "Router") -> OnDemand:
    return OnDemand(context, NETWORK_POLICIES, "covey.netpol.agent.NetworkPolicyAgent", router)


async def record_enforcement(client: Client, enforced: bool) -> None:
    """Marks or unmarks the cluster as one that runs under --no-network-policy."""
    if (NOT_ENFORCED in annotations_of(await client.get(NAMESPACES, MARKED_NAMESPACE))) == enforced:
        annotations = {NOT_ENFORCED: None if enforced else "true"}
        await client.patch(NAMESPACES, MARKED_NAMESPACE, {"metadata": {"annotations": annotations}})
