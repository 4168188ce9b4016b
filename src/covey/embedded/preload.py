"""What a fork server imports and prepares, so that its clusters need not. All of it is safe to repeat."""

from importlib import import_module

from covey.api import resources
from covey.api.decoding.structs import decoder
from covey.api.kinds.loader import strategy_of, validation_of
from covey.api.schema import definition_names
from covey.embedded.supervisor import import_aiohttp

_CONTROL_PLANE = (
    "covey.embedded.run_cluster",
    "covey.embedded.purge",
    "covey.apiserver.auth.certificates",
    "covey.faults.agent",
    "cryptography.hazmat.backends.openssl.backend",
)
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
    """Only what the first cluster would import before it serves, since it waits for this."""
    import_aiohttp()
    from covey.embedded.controllers import CONTROLLERS

    controllers = (path.rpartition(".")[0] for path, needs in CONTROLLERS.items() if isinstance(needs, tuple))
    for name in (*_CONTROL_PLANE, *controllers, *(_SIMULATED_NODE if simulate else _REAL_NODE)):
        import_module(name)


def preload_for_workloads(*, simulate: bool) -> None:
    """What most clusters load on their first write."""
    if not simulate:
        import_module("covey.images.manager")
    for resource in resources.BUILT_IN:
        validation_of(resource)
        strategy_of(resource)
        if name := definition_names().get((resource.group, resource.version, resource.kind)):
            decoder(name)
