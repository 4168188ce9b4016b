"""covey's controllers on real Kubernetes."""

import asyncio
import logging
import secrets
import socket
from contextlib import suppress

from covey.api.crds import leader_worker_set_crd
from covey.api.errors import AlreadyExists, CoveyError, NotFound
from covey.api.objects import Key, Obj, condition_of, has_condition, key_of, labels_of
from covey.api.resources import CRDS, LEASES
from covey.client.protocol import Client
from covey.controllers.leaderworkerset.controller import LeaderWorkerSetController
from covey.controllers.statefulset.burst_gate_controller import BurstGateController
from covey.operator.health import Health
from covey.operator.leader_election import STANDARD_TIMING, Election, Timing
from covey.operator.upstream_lws import refuse_rival, watch_for_rival
from covey.reconcile.context import Component, Context
from covey.reconcile.workqueue import backoff

log = logging.getLogger(__name__)

#: Not in the operator's own namespace, since operators act on all of them, wherever they run.
LEASE = Key("kube-system", "covey-operator")


async def operate(
    client: Client, health: Health, *, only_burst: bool, timing: Timing = STANDARD_TIMING
) -> None:
    """A server that cannot be used at the start is an error. Later, every failure is retried."""
    with suppress(NotFound):
        await client.get(LEASES, LEASE)
    if not only_burst:
        await refuse_rival(client)
        await _install_definition(client)
    election = Election(client, LEASE, f"{socket.gethostname()}_{secrets.token_hex(4)}", timing)
    health.is_leading, health.ready = lambda: election.leading, True
    async with asyncio.TaskGroup() as group:
        if not only_burst:
            group.create_task(watch_for_rival(client))
        group.create_task(election.run(lambda: _run_controllers(client, health, only_burst)))


async def _run_controllers(client: Client, health: Health, only_burst: bool) -> None:
    """Each term starts from new lists, which hold all that the last leader wrote."""
    context = Context(client)
    controllers: list[Component] = [BurstGateController(context)]
    if not only_burst:
        controllers.append(LeaderWorkerSetController(context))
    health.context, health.ready = context, False
    try:
        async with asyncio.TaskGroup() as group:
            group.create_task(context.run(controllers))
            await context.informers.synced()
            health.ready = True
    finally:
        health.context, health.ready = None, True


async def _install_definition(client: Client) -> None:
    ours = leader_worker_set_crd()
    try:
        found = await client.get(CRDS, key_of(ours))
    except NotFound:
        with suppress(AlreadyExists):  # another replica was quicker
            await client.create(CRDS, ours)
            log.info("installed the CustomResourceDefinition %s", key_of(ours))
    else:
        if not labels_of(ours).items() <= labels_of(found).items():
            log.warning(
                "%s is not covey's definition, and may refuse the third subdomain policy", key_of(ours)
            )
    await _established(client, key_of(ours))


async def _established(client: Client, key: Key) -> None:
    crd: Obj = {}
    for attempt in range(16):
        await asyncio.sleep(backoff(attempt, first=0.02, most=3))
        if has_condition(crd := await client.get(CRDS, key), "Established"):
            return
    cause = (condition_of(crd, "NamesAccepted") or {}).get("message", "no reason is given")
    raise CoveyError(f"the server does not serve the CustomResourceDefinition {key}: {cause}")
