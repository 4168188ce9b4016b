"""Leader election between candidates that stop, or lose their connection."""

import asyncio

import pytest

from covey.api.errors import Conflict, NotFound, Unavailable
from covey.api.objects import with_metadata
from covey.api.resources import LEASES
from covey.operator.leader_election import ElectionTiming, LeaderElector
from covey.operator.lease import acquired, holder_of, released
from covey.operator.manager import LEASE
from tests.operator.background import in_background
from tests.reconcile.lagging_client import LaggingClient
from tests.support.waiting import eventually

#: The Lease never expires under this timing, so a takeover proves that it was released.
NEVER_EXPIRES = ElectionTiming(lease_duration=3600, renew_deadline=600, retry_period=0.01)


class Candidate:
    """A candidate whose connection can be cut. It records in `terms` when it starts and stops leading."""

    def __init__(self, client, name, terms, timing):
        self.cut = False
        self._client, self._name, self._terms = client, name, terms
        self.run = lambda: LeaderElector(self, LEASE, name, timing).run(self._work)

    def __getattr__(self, verb):
        return self._fail if self.cut else getattr(self._client, verb)

    async def _fail(self, *_):
        raise Unavailable("the line is cut")

    async def _work(self):
        self._terms.append(f"+{self._name}")
        try:
            await asyncio.Future()
        finally:
            self._terms.append(f"-{self._name}")


async def test_a_leader_that_stops_hands_over_to_exactly_one(client):
    terms = []
    a, b, c = (Candidate(client, name, terms, NEVER_EXPIRES) for name in "abc")
    async with in_background(a.run()) as first:
        await eventually(lambda: terms)
        async with in_background(b.run()), in_background(c.run()):
            first.cancel()
            await eventually(lambda: len(terms) >= 3)
            lease = await client.get(LEASES, LEASE)
            assert terms == ["+a", "-a", f"+{holder_of(lease)}"]
            assert lease["spec"]["leaseTransitions"] == 1


async def test_a_leader_that_is_cut_off_stops_before_another_starts_and_can_lead_again(client):
    terms = []
    a = Candidate(client, "a", terms, ElectionTiming(lease_duration=1, renew_deadline=0.2, retry_period=0.02))
    async with in_background(a.run()):
        await eventually(lambda: terms)
        a.cut = True
        async with in_background(Candidate(client, "b", terms, NEVER_EXPIRES).run()):
            await eventually(lambda: "+b" in terms)
            assert terms[-2:] == ["-a", "+b"]
            a.cut = False
        await eventually(lambda: "-b +a" in " ".join(terms))


async def test_a_leader_restores_a_deleted_lease_and_yields_one_that_is_taken(client):
    terms = []
    async with in_background(Candidate(client, "a", terms, NEVER_EXPIRES).run()):
        await eventually(lambda: terms)
        await client.delete(LEASES, LEASE)
        await eventually(lambda: client.get(LEASES, LEASE))
        await client.patch(LEASES, LEASE, {"spec": {"holderIdentity": "other"}})
        await eventually(lambda: terms == ["+a", "-a"])
    assert holder_of(await client.get(LEASES, LEASE)) == "other"


@pytest.mark.parametrize("end", ["released", "deleted"])
async def test_a_standby_whose_watch_has_stalled_still_takes_over(client, caplog, end):
    caplog.set_level("INFO")
    terms, stalled = [], LaggingClient(client)
    stalled.hold()
    lease = await client.create(LEASES, acquired(None, LEASE, "a", 3600 if end == "released" else 1, 0))
    async with in_background(Candidate(stalled, "b", terms, NEVER_EXPIRES).run()):
        await eventually(lambda: "a holds the Lease" in caplog.text)
        if end == "released":
            await client.update(LEASES, released(lease))
        else:
            await client.delete(LEASES, LEASE)
        await eventually(lambda: terms == ["+b"])


async def test_a_leader_whose_watch_has_stalled_renews_after_a_conflict_and_yields_when_it_must(client):
    async def holder():
        return holder_of(await client.get(LEASES, LEASE))

    terms, stalled = [], LaggingClient(client)
    stalled.hold()
    async with in_background(Candidate(stalled, "a", terms, NEVER_EXPIRES).run()):
        await eventually(lambda: terms)
        edited = await client.patch(LEASES, LEASE, {"metadata": {"labels": {"edited": "yes"}}})

        async def renewed():
            return (await client.get(LEASES, LEASE))["spec"]["renewTime"] != edited["spec"]["renewTime"]

        await eventually(renewed)
        assert terms == ["+a"]
        await client.patch(LEASES, LEASE, {"spec": {"holderIdentity": "other"}})
        await eventually(lambda: terms == ["+a", "-a"])
        assert await holder() == "other"


async def test_a_leader_goes_on_when_a_restore_brings_back_an_older_lease():
    class RestoredServer:
        """Its watch says nothing, and its revisions start again from the backup's."""

        lease, revision = None, 1000

        async def get(self, *_):
            if self.lease is None:
                raise NotFound("no Lease")
            return self.lease

        async def create(self, _, lease):
            self.revision += 1
            self.lease = with_metadata(lease, resourceVersion=str(self.revision))
            return self.lease

        async def update(self, _, lease):
            if lease["metadata"] != self.lease["metadata"]:
                raise Conflict("it has changed")
            return await self.create(_, lease)

        async def list(self, *_):
            await asyncio.Future()

    terms, server = [], RestoredServer()
    async with in_background(Candidate(server, "a", terms, NEVER_EXPIRES).run()):
        await eventually(lambda: terms)
        server.lease, server.revision = with_metadata(server.lease, resourceVersion="5"), 5
        await eventually(lambda: server.revision > 6)
        assert terms == ["+a"]
