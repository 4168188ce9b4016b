import time

from covey.api.objects import format_time, name_of
from covey.api.resources import EVENTS
from covey.controllers.event_expiry.controller import EventExpiryController
from covey.controllers.event_expiry.planner import plan_expiry
from covey.reconcile.context import Context
from tests.support.waiting import running


def test_events_expire_an_hour_after_they_were_last_seen():
    def event(name, created, **fields):
        return {
            "metadata": {"name": name, "resourceVersion": "1", "creationTimestamp": format_time(created)},
            **fields,
        }

    plan = plan_expiry([event("old", 0), event("repeated", 0, lastTimestamp=format_time(900))], now=3600)
    assert ([name_of(action.obj) for action in plan.actions], plan.wake_at) == (["old"], 4500)


async def test_the_oldest_events_go_when_there_are_too_many(idle_control_plane):
    context = Context(idle_control_plane.client, time.time)
    async with running(context, EventExpiryController(context, max_events=10)):
        for number in range(11):
            about = {"kind": "Pod", "name": "p", "namespace": idle_control_plane.namespace}
            await idle_control_plane.make(EVENTS, f"e{number:02}", involvedObject=about, reason="Tested")
        left = await idle_control_plane.until_all(EVENTS, lambda events: len(events) == 9)
    assert min(map(name_of, left)) == "e02"
