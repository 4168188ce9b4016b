"""The reconcile loop, on a real API server."""

import logging

from covey.api.objects import Key
from covey.api.resources import CONFIG_MAPS, NAMESPACES
from covey.reconcile.actions import Create, Plan
from covey.reconcile.context import Context
from covey.reconcile.controller import Controller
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
            await controller.settled()
    assert {record.levelname for record in caplog.records} == {"DEBUG"}
