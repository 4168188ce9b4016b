"""Runs covey's controllers on real Kubernetes under leader election, like controller-runtime's manager."""

import asyncio
import logging
import secrets
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress

from covey.api.crds import disaggregated_set_crds, leader_worker_set_crd
from covey.api.errors import AlreadyExists, CoveyError, Forbidden, NotFound
from covey.api.objects import Key, Obj, condition_of, has_condition, key_of, labels_of
from covey.api.resources import CRDS, LEASES
from covey.client.interface import Client
from covey.controllers.disaggregatedset.controller import DisaggregatedSetController
from covey.controllers.leaderworkerset.controller import LeaderWorkerSetController
from covey.controllers.statefulset.burst_gate_controller import BurstGateController
from covey.operator.cached_fields import TRANSFORMS
from covey.operator.health import Health
from covey.operator.leader_election import DEFAULT_TIMING, ElectionTiming, LeaderElector
from covey.operator.upstream_lws import check_no_upstream_controller, watch_for_upstream_controller
from covey.reconcile.context import Component, Context
from covey.reconcile.workqueue import backoff

log = logging.getLogger(__name__)

#: The namespace is fixed, since every operator acts on all namespaces, whichever one it runs in.
LEASE = Key("kube-system", "covey-operator")


async def run_operator(
    client: Client, health: Health, *, only_burst: bool, timing: ElectionTiming = DEFAULT_TIMING
) -> None:
    """Run the operator. An unusable API server is an error at start-up; later failures are retried."""
    with suppress(NotFound):
        await client.get(LEASES, LEASE)
    controllers: list[Callable[[Context], Component]] = [BurstGateController]
    if not only_burst:
        await check_no_upstream_controller(client)
        await _install_crd(client, leader_worker_set_crd())
        controllers.append(LeaderWorkerSetController)
        try:
            for crd in disaggregated_set_crds():
                await _install_crd(client, crd)
            controllers.append(DisaggregatedSetController)
        except Forbidden as error:  # as under the roles of an earlier release
            log.warning("DisaggregatedSets will not run until the roles in deploy/ are applied: %s", error)
    elector = LeaderElector(client, LEASE, f"{socket.gethostname()}_{secrets.token_hex(4)}", timing)
    health.is_leading, health.ready = lambda: elector.is_leader, True
    async with asyncio.TaskGroup() as group:
        if not only_burst:
            group.create_task(watch_for_upstream_controller(client))
        group.create_task(elector.run(lambda: _run_controllers(client, health, controllers)))


async def _run_controllers(
    client: Client, health: Health, controllers: Sequence[Callable[[Context], Component]]
) -> None:
    """Run the controllers with new informers, so that they see everything the previous leader wrote."""
    context = Context(client, transforms=TRANSFORMS)
    components = [build(context) for build in controllers]
    health.context, health.ready = context, False
    try:
        async with asyncio.TaskGroup() as group:
            group.create_task(context.run(components))
            await context.informers.synced()
            health.ready = True
    finally:
        health.context, health.ready = None, True


async def _install_crd(client: Client, ours: Obj) -> None:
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
    await _wait_until_established(client, key_of(ours))


async def _wait_until_established(client: Client, key: Key) -> None:
    crd: Obj = {}
    for attempt in range(16):
        await asyncio.sleep(backoff(attempt, first=0.02, most=3))
        if has_condition(crd := await client.get(CRDS, key), "Established"):
            return
    cause = (condition_of(crd, "NamesAccepted") or {}).get("message", "no reason is given")
    raise CoveyError(f"the server does not serve the CustomResourceDefinition {key}: {cause}")
