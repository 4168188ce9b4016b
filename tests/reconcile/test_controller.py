"""The reconcile loop, on a real API server."""

import logging

import pytest

from covey.api.errors import Conflict, CoveyError
from covey.api.objects import Key
from covey.api.resources import CONFIG_MAPS, NAMESPACES
from covey.reconcile.actions import Create, Plan
from covey.reconcile.context import Context
from covey.reconcile.controller import Controller
from covey.reconcile.workqueue import ReconcileFailed
from tests.reconcile.config_maps import create, names
from tests.support.objects import new_object
from tests.support.waiting import eventually, running


async def test_a_controller_retries_a_failure_and_wakes_when_asked(client, caplog):
    context = Context(client)
    passes = iter([lambda: 1 / 0, lambda: Plan(wake_at=context.now() + 0.01), lambda: Plan([create("made")])])
    controller = Controller(context, "test", lambda _key: next(passes)())
    controller.enqueue("key")
    async with running(context, controller):
        assert await eventually(lambda: names(client)) == ["made"]
    assert "ZeroDivisionError" in caplog.text


async def test_creating_in_a_namespace_that_is_terminating_logs_no_warning(client, caplog):
    await client.create(NAMESPACES, new_object(NAMESPACES, "going"))
    await client.delete(NAMESPACES, Key("", "going"))
    context, plan = Context(client), Plan([Create(CONFIG_MAPS, new_object(CONFIG_MAPS, "late", "going"))])
    controller = Controller(context, "test", lambda _key: plan)
    controller.enqueue("key")
    with caplog.at_level(logging.DEBUG, "covey.reconcile.controller"):
        async with running(context, controller):
            await eventually(lambda: caplog.records)
    assert {record.levelname for record in caplog.records} == {"DEBUG"}


async def test_settled_reports_a_failed_pass_until_one_succeeds(client):
    broken = {"a"}

    def plan(key):
        if key in broken:
            raise CoveyError("nft failed")
        return Plan()

    context = Context(client)
    controller = Controller(context, "test", plan)
    controller.enqueue("a")
    async with running(context, controller):
        for _ in ("waiting for the pass", "arriving during the back-off"):
            with pytest.raises(ReconcileFailed, match="test: a: nft failed"):
                await controller.settled()
        controller.enqueue("b")
        with pytest.raises(ReconcileFailed):
            await controller.settled()
        await controller.settled(lambda key: key == "b")
        broken.clear()
        controller.enqueue("a")
        await controller.settled()


async def test_settled_waits_for_the_retry_of_a_stale_read(client):
    conflicts = [Conflict("stale")] * 2

    def plan(_key):
        if conflicts:
            raise conflicts.pop()
        return Plan([create("made")])

    context = Context(client)
    controller = Controller(context, "test", plan)
    controller.enqueue("key")
    async with running(context, controller):
        await controller.settled()
        assert await names(client) == ["made"]


async def test_a_long_plan_is_cut_and_planned_anew_after_other_keys(client, monkeypatch):
    monkeypatch.setattr("covey.reconcile.controller.MAX_ACTIONS_PER_PASS", 4)
    passes = []

    async def plan(key):
        passes.append((key, made := len(await names(client))))
        return Plan([create(f"c{i}") for i in range(made, 10 if key == "long" else 0)])

    context = Context(client)
    controller = Controller(context, "test", plan, workers=1)
    controller.enqueue("long")
    controller.enqueue("other")
    async with running(context, controller):
        await controller.settled()
    assert passes == [("long", 0), ("other", 4), ("long", 4), ("long", 8)]
