"""Carrying out actions, on a real API server."""

import pytest

from covey.api.errors import AlreadyExists, Conflict, Invalid
from covey.api.objects import key_of
from covey.api.resources import CONFIG_MAPS, EVENTS
from covey.reconcile.actions import Delete, InOrder, Patch, Update
from covey.reconcile.executor import Executor
from tests.reconcile.config_maps import create, names
from tests.support.waiting import eventually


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
