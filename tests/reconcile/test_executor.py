"""Carrying out actions, on a real API server."""

import asyncio

import pytest

from covey.api.errors import AlreadyExists, Conflict, Invalid, TooLarge
from covey.api.objects import key_of
from covey.api.resources import CONFIG_MAPS, EVENTS
from covey.reconcile.actions import Create, Delete, InOrder, Patch, Update
from covey.reconcile.context import Context
from covey.reconcile.executor import Executor
from covey.reconcile.trimming import fields, whole
from tests.reconcile.config_maps import create, names
from tests.support.objects import new_object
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


async def test_an_object_that_is_cached_in_part_is_never_written_back(client, subject):
    context = Context(client, transforms={CONFIG_MAPS: fields(metadata=whole)})
    with pytest.raises(ValueError, match="configmaps are cached in part"):
        await Executor(context, "test").run([Update(CONFIG_MAPS, {**subject, "data": {"k": "v"}})])
    assert await client.get(CONFIG_MAPS, key_of(subject)) == subject


async def test_the_loop_runs_between_batches_even_if_no_write_waits(context, monkeypatch):
    in_this_turn, most = [], 0

    async def create_at_once(_resource, obj):
        nonlocal most
        in_this_turn.append(obj)
        most = max(most, len(in_this_turn))
        asyncio.get_running_loop().call_soon(in_this_turn.clear)
        return obj

    monkeypatch.setattr(context.client, "create", create_at_once)
    await Executor(context, "test").run([create("a")] * 500)
    assert most == 64


@pytest.mark.parametrize(("name", "size", "error"), [("Not A Name", 1, Invalid), ("huge", 4 << 20, TooLarge)])
async def test_a_refused_creation_is_reported_on_its_owner(context, subject, name, size, error):
    owners = [{"apiVersion": "v1", "kind": "ConfigMap", "name": "n" * size, "uid": "u"}]
    refused = new_object(CONFIG_MAPS, name, metadata={"ownerReferences": owners})
    with pytest.raises(error):
        await Executor(context, "test").run([Create(CONFIG_MAPS, refused, on_behalf_of=subject)])

    async def events():
        return (await context.client.list(EVENTS)).items

    (event,) = await eventually(events)
    assert (event["reason"], event["type"], event["involvedObject"]["name"]) == (
        "FailedCreate",
        "Warning",
        "subject",
    )
