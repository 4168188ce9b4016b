"""How the operator starts and stops. tests/upstream tests its failures, on kube-apiserver."""

import asyncio
import time

import aiohttp
import pytest

from covey.api.errors import CoveyError
from covey.api.objects import Key
from covey.api.resources import LEADER_WORKER_SETS, LEASES, MUTATING_WEBHOOKS, PODS
from covey.operator.health import Health, serve_health
from covey.operator.lease import acquired, holder_of, released
from covey.operator.manager import LEASE, run_operator
from covey.operator.upstream_lws import (
    UPSTREAM_LEASE,
    UPSTREAM_WEBHOOKS,
    check_no_upstream_controller,
)
from tests.operator.background import in_background
from tests.support.set_manifests import lws
from tests.support.waiting import eventually

UPSTREAM = Key("default", UPSTREAM_LEASE)


async def test_upstreams_lease_counts_only_while_it_is_held(client):
    lease = await client.create(LEASES, acquired(None, UPSTREAM, "lws", 15, time.time() - 60))
    await check_no_upstream_controller(client)
    lease = await client.update(LEASES, acquired(lease, UPSTREAM, "lws", 600, time.time()))
    with pytest.raises(CoveyError, match=f"Lease default/{UPSTREAM_LEASE}.*--only burst"):
        await run_operator(client, Health(), only_burst=False)
    await client.update(LEASES, released(lease))
    await check_no_upstream_controller(client)


async def test_the_operator_stops_when_upstreams_controller_arrives(client):
    await client.create(LEADER_WORKER_SETS, lws())
    operating = asyncio.create_task(run_operator(client, Health(), only_burst=False))
    await eventually(lambda: client.get(PODS, Key("default", "x-0")))
    await client.create(MUTATING_WEBHOOKS, {"metadata": {"name": UPSTREAM_WEBHOOKS}})
    with pytest.RaisesGroup(pytest.RaisesExc(CoveyError, match=UPSTREAM_WEBHOOKS), flatten_subgroups=True):
        await operating
    assert not holder_of(await client.get(LEASES, LEASE))


async def test_only_burst_runs_beside_it_and_reports_its_health(client, unused_tcp_port):
    async def page(path):
        async with aiohttp.request("GET", f"http://127.0.0.1:{unused_tcp_port}{path}") as response:
            return response.status, await response.text()

    await client.create(MUTATING_WEBHOOKS, {"metadata": {"name": UPSTREAM_WEBHOOKS}})
    async with serve_health(health := Health(), ("127.0.0.1", unused_tcp_port)):
        assert [(await page(path))[0] for path in ("/healthz", "/readyz")] == [200, 503]
        async with in_background(run_operator(client, health, only_burst=True)):
            await eventually(lambda: health.context and health.ready)
            assert await page("/readyz") == (200, "ok\n")
            _, metrics = await page("/metrics")
        with pytest.raises(CoveyError, match=f"cannot listen on 127.0.0.1:{unused_tcp_port}"):
            async with serve_health(Health(), ("127.0.0.1", unused_tcp_port)):
                pass
    assert "covey_leader 1.0" in metrics
    assert 'covey_cached_objects{resource="statefulsets.apps"}' in metrics
    assert "leaderworkersets" not in metrics
