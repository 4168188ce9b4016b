"""Runs covey's proxy beside kube-proxy on a real node, in the network namespace that it was started in."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing

from covey.api.errors import CoveyError, NotFound
from covey.api.objects import Key
from covey.api.resources import NODES
from covey.client.interface import Client
from covey.linux.net.network_thread import NetworkThread
from covey.linux.net.nftables import NftError, run_nft
from covey.operator.health import Health
from covey.proxy.cached_fields import TRANSFORMS
from covey.proxy.proxier import Proxier, remove_rules
from covey.reconcile.context import Context

log = logging.getLogger(__name__)


async def run_node_proxy(client: Client, health: Health, *, node: str) -> None:
    """Run the proxy. The previous run's rules keep serving until the informers have synced."""
    try:
        await client.get(NODES, Key("", node))
    except NotFound:
        raise CoveyError(f"there is no node {node!r}; give --node a name from `kubectl get nodes`") from None
    async with _nftables_thread() as thread, asyncio.TaskGroup() as group:
        context = health.context = Context(client, transforms=TRANSFORMS)
        proxy = Proxier(context, thread, node=node)
        group.create_task(context.run([proxy]))
        await proxy.settled()
        health.ready = True
        log.info("serving the Services labelled for covey on the node %s", node)


async def clean_up_node_proxy() -> None:
    async with _nftables_thread() as thread:
        await remove_rules(thread)


@asynccontextmanager
async def _nftables_thread() -> AsyncIterator[NetworkThread]:
    with closing(NetworkThread.here()) as thread:
        try:
            await run_nft(thread, "list tables\n")
        except NftError as error:
            raise CoveyError(f"the proxy needs nftables and CAP_NET_ADMIN: {error}") from None
        yield thread
