"""The executor, the controller loop and the event recorder, on a real API server."""

import logging

import pytest

from covey.api.errors import AlreadyExists, Conflict, Invalid
from covey.api.objects import Key, key_of, name_of
from covey.api.resources import CONFIG_MAPS, EVENTS, NAMESPACES
from covey.reconcile.actions import Create, Delete, InOrder, Patch, Plan, Record, Update
from covey.reconcile.context import Context
from covey.reconcile.controller import Controller
from covey.reconcile.executor import Executor
from tests.support.objects import thing
from tests.support.waiting import eventually, running


def create(name, **options):
    return Create(CONFIG_MAPS, thing(CONFIG_MAPS, name), **options)


async def names(client):
    return sorted(map(name_of, (await client.list(CONFIG_MAPS)).items))


async def counts_become(client, expected):
    async def counts():
        return {event["message"]: event["count"] for event in (await client.list(EVENTS)).items} == expected

    await eventually(counts)


@pytest.fixture
async def context(client):
    context = Context(client)
    async with running(context):
        yield context


@pytest.fixture
async def subject(client):
    return await client.create(CONFIG_MAPS, thing(CONFIG_MAPS, "subject"))


async def test_a_failure_skips_later_steps_but_not_other_actions(context, subject):
    with pytest.raises(AlreadyExists):
        await Executor(context, "test").run([InOrder([create("subject"), create("skipped")]), create("done")])
    assert await names(context.client) == ["done", "subject"]


async def test_writes_from_a_stale_read_change_nothing(context, subject):
    run = Executor(context, "test").run
    await run([Patch(CONFIG_MAPS, key_of(subject), {"data": {"k": "v"}})])
    for action in (Update(CONFIG_MAPS, subject), Delete(CONFIG_MAPS, subject, if_unchanged=True)):
        with pytest.raises(Conflict):
            await run([action])
    await run([InOrder([Delete(CONFIG_MAPS, subject), Delete(CONFIG_MAPS, subject), create("subject")])])
    with pytest.raises(Conflict):
        await run([Delete(CONFIG_MAPS, subject)])
    assert await names(context.client) == ["subject"]


async def test_a_refused_creation_is_reported_on_its_owner(context, subject):
    with pytest.raises(Invalid):
        await Executor(context, "test").run([create("Not A Name", on_behalf_of=subject)])

    async def events():
        return (await context.client.list(EVENTS)).items

    (event,) = await eventually(events)
    assert (event["reason"], event["type"], event["involvedObject"]["name"]) == (
        "FailedCreate",
        "Warning",
        "subject",
    )


async def test_a_controller_retries_a_failure_and_wakes_when_asked(client, caplog):
    context = Context(client)
    passes = iter([lambda: 1 / 0, lambda: Plan(wake_at=context.now() + 0.01), lambda: Plan([create("made")])])
    controller = Controller(context, "test", lambda _key: next(passes)())
    controller.enqueue("key")
    async with running(context, controller):
        assert await eventually(lambda: names(client)) == ["made"]
    assert "ZeroDivisionError" in caplog.text


async def test_creating_in_a_namespace_that_is_going_is_no_cause_for_alarm(client, caplog):
    await client.create(NAMESPACES, thing(NAMESPACES, "going"))
    await client.delete(NAMESPACES, Key("", "going"))
    context, plan = Context(client), Plan([Create(CONFIG_MAPS, thing(CONFIG_MAPS, "late", "going"))])
    controller = Controller(context, "test", lambda _key: plan)
    controller.enqueue("key")
    with caplog.at_level(logging.DEBUG, "covey.reconcile.controller"):
        async with running(context, controller):
            await controller.settled()
    assert {record.levelname for record in caplog.records} == {"DEBUG"}


async def test_repeats_fold_into_a_count_unless_recorded_once(context, subject):
    for count in (1, 2):
        context.events.record("test", Record(subject, "Standing", "state", once=True))
        context.events.record("test", Record(subject, "Happened", "again"))
        await counts_become(context.client, {"state": 1, "again": count})


async def test_an_expired_event_is_written_afresh(context, subject):
    context.events.record("test", Record(subject, "Happened", "again"))
    await counts_become(context.client, {"again": 1})
    await context.client.delete(EVENTS, key_of((await context.client.list(EVENTS)).items[0]))
    context.events.record("test", Record(subject, "Happened", "again"))
    await counts_become(context.client, {"again": 2})


async def test_a_flood_becomes_a_trickle(client, subject):
    clock = [0.0]
    context = Context(client, lambda: clock[0])
    async with running(context):
        for now, count in ((0, 26), (300, 27)):
            clock[0] = now
            for _ in range(100):
                context.events.record("test", Record(subject, "Happened", "again"))
            await counts_become(client, {"again": count})
        for _ in range(100):
            context.events.record("test", Record(subject, "Happened", "again"))
        context.events.record("test", Record(subject, "Happened", "something new"))
        await counts_become(client, {"again": 27, "something new": 1})
