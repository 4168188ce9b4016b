"""Schedules the sweeps that delete old Events."""

from covey.api.objects import Obj
from covey.api.resources import EVENTS
from covey.controllers.event_expiry.planner import MAX_EVENTS, plan_expiry
from covey.reconcile.actions import Plan
from covey.reconcile.context import Context
from covey.reconcile.controller import Controller


class EventExpiryController:
    def __init__(self, context: Context, max_events: int = MAX_EVENTS) -> None:
        self._now = context.now
        self._max_events = max_events
        self._sweep_is_scheduled = False
        self._controller: Controller[str] = Controller(context, "event-expiry", self._plan)
        self._events = context.informers.of(EVENTS)
        self._events.on_change(self._on_event)

    async def run(self) -> None:
        await self._controller.run()

    def _on_event(self, old: Obj | None, _new: Obj | None) -> None:
        if old is None and (not self._sweep_is_scheduled or len(self._events.all()) > self._max_events):
            self._controller.enqueue(EVENTS.id)

    def _plan(self, _key: str) -> Plan:
        plan = plan_expiry(self._events.all(), self._now(), self._max_events)
        self._sweep_is_scheduled = plan.wake_at is not None
        return plan
