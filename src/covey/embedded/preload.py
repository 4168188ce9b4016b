"""What a cluster would otherwise import and prepare when first asked. All of it is safe to repeat."""

import asyncio
from importlib import import_module
from pkgutil import resolve_name

from covey.api.decoding.structs import decoder
from covey.api.kinds.loader import strategy_of, validation_of
from covey.api.resources import BUILT_IN, PODS, SERVICES, STATEFUL_SETS, Resource
from covey.api.schema import definition_names
from covey.embedded.controllers import CONTROLLERS

_CONTROL_PLANE = (
    "covey.embedded.run_cluster",
    "covey.embedded.purge",
    "covey.apiserver.auth.certificates",
    "covey.faults.agent",
    "cryptography.hazmat.backends.openssl.backend",
)
_IMAGES = "covey.images.manager"
_SIMULATED_NODE = ("covey.kubelet.simulated",)
_REAL_NODE = (
    "covey.dns.server",
    "covey.images.service",
    "covey.kubelet.kubelet",
    "covey.kubelet.volumes.host_dns",
    "covey.proxy.egress",
    "covey.proxy.node_ports",
    "covey.proxy.proxier",
)


def preload_for_start(*, simulate: bool) -> None:
    """For a fork server: only what the first cluster imports before it serves, since it waits for this."""
    from covey.embedded.supervisor import import_aiohttp

    import_aiohttp()
    controllers = (path.rpartition(".")[0] for path, needs in CONTROLLERS.items() if isinstance(needs, tuple))
    for name in (*_CONTROL_PLANE, *controllers, *(_SIMULATED_NODE if simulate else _REAL_NODE)):
        import_module(name)


def preload_for_workloads(*, simulate: bool) -> None:
    """For a fork server, between requests: what its clusters may load on their first writes."""
    if not simulate:
        import_module(_IMAGES)
    for path in CONTROLLERS:
        resolve_name(path)
    for resource in BUILT_IN:
        _prepare(resource)


async def preload_for_first_client(*, simulate: bool) -> None:
    """For a cluster that has begun to serve, and would be idle while its first client starts."""
    for resource in (SERVICES, STATEFUL_SETS, PODS):
        await asyncio.sleep(0)
        _prepare(resource)
    if not simulate:
        await asyncio.sleep(0)
        import_module(_IMAGES)


def _prepare(resource: Resource) -> None:
    validation_of(resource)
    strategy_of(resource)
    if name := definition_names().get((resource.group, resource.version, resource.kind)):
        decoder(name)
