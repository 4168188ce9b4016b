"""Leader election, and how the daemons start. tests/upstream has their faults, on kube-apiserver."""

import asyncio
import time
from contextlib import asynccontextmanager

import aiohttp
import pytest
import typer

from covey.api.errors import CoveyError, Unavailable
from covey.api.objects import Key
from covey.api.resources import LEADER_WORKER_SETS, LEASES, PODS
from covey.cli.common.daemon_flags import parse_listen_address
from covey.operator.health import Health, reporting
from covey.operator.leader_election import Election, Timing
from covey.operator.lease import claimed, holder_of, released
from covey.operator.manager import LEASE, operate
from covey.operator.node_proxy import proxy_node
from covey.operator.upstream_lws import UPSTREAM_LEASE, UPSTREAM_WEBHOOKS, WEBHOOKS, refuse_rival
from tests.support.set_manifests import lws
from tests.support.waiting import eventually

#: Renews at once, and never runs out: whoever takes over was handed the Lease.
PATIENT = Timing(duration=3600, deadline=600, renewal=0.01)
UPSTREAM = Key("default", UPSTREAM_LEASE)


@asynccontextmanager
async def alongside(work):
    async with asyncio.TaskGroup() as group:
        task = group.create_task(work)
        yield task
        task.cancel()


class Candidate:
    """It reaches the server through a line that can be cut, and notes its terms in `diary`."""

    def __init__(self, client, name, diary, timing):
        self.cut = False
        self._client, self._name, self._diary = client, name, diary
        self.run = lambda: Election(self, LEASE, name, timing).run(self._work)

    def __getattr__(self, verb):
        return self._fail if self.cut else getattr(self._client, verb)

    async def _fail(self, *_):
        raise Unavailable("the line is cut")

    async def _work(self):
        self._diary.append(f"+{self._name}")
        try:
            await asyncio.Future()
        finally:
            self._diary.append(f"-{self._name}")


async def test_a_leader_that_stops_hands_over_to_exactly_one(client):
    diary = []
    a, b, c = (Candidate(client, name, diary, PATIENT) for name in "abc")
    async with alongside(a.run()) as first:
        await eventually(lambda: diary)
        async with alongside(b.run()), alongside(c.run()):
            first.cancel()
            await eventually(lambda: len(diary) >= 3)
            lease = await client.get(LEASES, LEASE)
            assert diary == ["+a", "-a", f"+{holder_of(lease)}"]
            assert lease["spec"]["leaseTransitions"] == 1


async def test_a_leader_that_is_cut_off_stops_before_another_starts_and_can_lead_again(client):
    diary = []
    a = Candidate(client, "a", diary, Timing(duration=1, deadline=0.2, renewal=0.02))
    async with alongside(a.run()):
        await eventually(lambda: diary)
        a.cut = True
        async with alongside(Candidate(client, "b", diary, PATIENT).run()):
            await eventually(lambda: "+b" in diary)
            assert diary[-2:] == ["-a", "+b"]
            a.cut = False
        await eventually(lambda: "-b +a" in " ".join(diary))


async def test_a_leader_restores_a_deleted_lease_and_yields_one_that_is_taken(client):
    diary = []
    async with alongside(Candidate(client, "a", diary, PATIENT).run()):
        await eventually(lambda: diary)
        await client.delete(LEASES, LEASE)
        await eventually(lambda: client.get(LEASES, LEASE))
        await client.patch(LEASES, LEASE, {"spec": {"holderIdentity": "other"}})
        await eventually(lambda: diary == ["+a", "-a"])
    assert holder_of(await client.get(LEASES, LEASE)) == "other"


async def test_upstreams_lease_counts_only_while_it_is_held(client):
    lease = await client.create(LEASES, claimed(None, UPSTREAM, "lws", 15, time.time() - 60))
    await refuse_rival(client)
    lease = await client.update(LEASES, claimed(lease, UPSTREAM, "lws", 600, time.time()))
    with pytest.raises(CoveyError, match=f"Lease default/{UPSTREAM_LEASE}.*--only burst"):
        await operate(client, Health(), only_burst=False)
    await client.update(LEASES, released(lease))
    await refuse_rival(client)


async def test_the_operator_stops_when_upstreams_controller_arrives(client):
    await client.create(LEADER_WORKER_SETS, lws())
    operating = asyncio.create_task(operate(client, Health(), only_burst=False))
    await eventually(lambda: client.get(PODS, Key("default", "x-0")))
    await client.create(WEBHOOKS, {"metadata": {"name": UPSTREAM_WEBHOOKS}})
    with pytest.RaisesGroup(pytest.RaisesExc(CoveyError, match=UPSTREAM_WEBHOOKS), flatten_subgroups=True):
        await operating
    assert not holder_of(await client.get(LEASES, LEASE))


async def test_only_burst_runs_beside_it_and_reports_its_health(client, unused_tcp_port):
    async def page(path):
        async with aiohttp.request("GET", f"http://127.0.0.1:{unused_tcp_port}{path}") as response:
            return response.status, await response.text()

    await client.create(WEBHOOKS, {"metadata": {"name": UPSTREAM_WEBHOOKS}})
    async with reporting(health := Health(), ("127.0.0.1", unused_tcp_port)):
        assert [(await page(path))[0] for path in ("/healthz", "/readyz")] == [200, 503]
        async with alongside(operate(client, health, only_burst=True)):
            await eventually(lambda: health.context and health.ready)
            assert await page("/readyz") == (200, "ok\n")
            _, metrics = await page("/metrics")
        with pytest.raises(CoveyError, match=f"cannot listen on 127.0.0.1:{unused_tcp_port}"):
            async with reporting(Health(), ("127.0.0.1", unused_tcp_port)):
                pass
    assert "covey_leader 1.0" in metrics
    assert 'covey_cached_objects{resource="statefulsets.apps"}' in metrics
    assert "leaderworkersets" not in metrics


async def test_the_proxy_refuses_a_node_that_does_not_exist(client):
    with pytest.raises(CoveyError, match="there is no node 'nope'"):
        await proxy_node(client, Health(), node="nope")


def test_listen_addresses():
    assert [parse_listen_address(text) for text in (":80", "a.b:0", "[::1]:1")] == [
        ("", 80),
        ("a.b", 0),
        ("::1", 1),
    ]
    for text in ("80", "a:", ":65536", "::1:80", "127..1:80", ".:80", "[1..1]:80", f"{'a' * 64}:80"):
        with pytest.raises(typer.BadParameter):
            parse_listen_address(text)
