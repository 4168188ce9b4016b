"""The event recorder, on a real API server."""

from covey.api.objects import key_of
from covey.api.resources import EVENTS
from covey.reconcile.actions import RecordEvent
from covey.reconcile.context import Context
from tests.support.waiting import eventually, running


async def counts_become(client, expected):
    async def counts():
        return {event["message"]: event["count"] for event in (await client.list(EVENTS)).items} == expected

    await eventually(counts)


async def test_repeats_are_counted_unless_recorded_once(context, subject):
    for count in (1, 2):
        context.events.record("test", RecordEvent(subject, "Standing", "state", once=True))
        context.events.record("test", RecordEvent(subject, "Happened", "again"))
        await counts_become(context.client, {"state": 1, "again": count})


async def test_an_expired_event_is_written_afresh(context, subject):
    context.events.record("test", RecordEvent(subject, "Happened", "again"))
    await counts_become(context.client, {"again": 1})
    await context.client.delete(EVENTS, key_of((await context.client.list(EVENTS)).items[0]))
    context.events.record("test", RecordEvent(subject, "Happened", "again"))
    await counts_become(context.client, {"again": 2})


async def test_the_spam_filter_limits_repeats_but_not_new_messages(client, subject):
    clock = [0.0]
    context = Context(client, lambda: clock[0])
    async with running(context):
        for now, count in ((0, 26), (300, 27)):
            clock[0] = now
            for _ in range(100):
                context.events.record("test", RecordEvent(subject, "Happened", "again"))
            await counts_become(client, {"again": count})
        for _ in range(100):
            context.events.record("test", RecordEvent(subject, "Happened", "again"))
        context.events.record("test", RecordEvent(subject, "Happened", "something new"))
        await counts_become(client, {"again": 27, "something new": 1})
