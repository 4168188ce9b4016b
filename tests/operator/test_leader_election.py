"""Leader election between candidates that stop, or lose their connection."""

import asyncio

from covey.api.errors import Unavailable
from covey.api.resources import LEASES
from covey.operator.leader_election import ElectionTiming, LeaderElector
from covey.operator.lease import holder_of
from covey.operator.manager import LEASE
from tests.operator.background import in_background
from tests.support.waiting import eventually

#: The Lease never expires under this timing, so a takeover proves that it was released.
NEVER_EXPIRES = ElectionTiming(lease_duration=3600, renew_deadline=600, retry_period=0.01)


class Candidate:
    """A candidate whose connection can be cut. It records in `terms` when it starts and stops leading."""

    def __init__(self, client, name, terms, timing):
        self.cut = False
        self._client, self._name, self._diary = client, name, terms
        self.run = lambda: LeaderElector(self, LEASE, name, timing).run(self._work)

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
