"""The controller that keeps the cluster's Fault objects in force."""

from collections.abc import Sequence
from pkgutil import resolve_name

from covey.api.cluster_state import ClusterState
from covey.api.errors import CoveyError
from covey.api.objects import Obj
from covey.api.resources import FAULTS, NODES, PODS
from covey.faults.enforcer import Enforcer, Processes
from covey.faults.fault import Fault
from covey.faults.kinds import KINDS
from covey.faults.planner import active_faults, of_kind, plan_faults
from covey.linux.net.network_thread import NetworkThread
from covey.linux.net.router import Router
from covey.reconcile.actions import Plan
from covey.reconcile.context import Context
from covey.reconcile.controller import Controller


class FaultAgent:
    def __init__(
        self, context: Context, router: Router | NetworkThread | None, processes: Processes | None
    ) -> None:
        """Under --simulate there is no router and no process."""
        self._context = context
        self._router = router.thread if isinstance(router, Router) else router
        self._processes = processes
        self._enforcers: dict[str, Enforcer[Fault]] = {}
        self._informers = {resource: context.informers.of(resource) for resource in (FAULTS, NODES, PODS)}
        self._controller: Controller[None] = Controller(context, "faults", self._plan)
        self.run, self.settled = self._controller.run, self._controller.settled
        self._informers[FAULTS].on_change(lambda *_: self._controller.enqueue(None))
        self._informers[NODES].on_change(self._on_possible_target)
        self._informers[PODS].on_change(self._on_possible_target)
        self._controller.enqueue(None)  # the last run may have stopped in the middle of a heal

    def _on_possible_target(self, old: Obj | None, new: Obj | None) -> None:
        if self._informers[FAULTS].all():
            self._controller.enqueue(None)

    async def _plan(self, _: None) -> Plan:
        state = ClusterState(
            {kind: informer.all() for kind, informer in self._informers.items()}, self._context.now()
        )
        faults = active_faults(state)
        if self._router is None or self._processes is None:
            if impossible := [fault for fault in faults if KINDS[fault.kind].enforcer]:
                return _refuse(impossible, "under --simulate there is no process or network to break")
        else:
            try:
                await self._enforce(faults, state, self._router, self._processes)
            except CoveyError as error:
                if pending := [fault for fault in faults if not fault.applied]:
                    return _refuse(pending, str(error))
                raise
        return Plan(plan_faults(faults, state))

    async def _enforce(
        self, faults: Sequence[Fault], state: ClusterState, router: NetworkThread, processes: Processes
    ) -> None:
        for name, kind in KINDS.items():
            wanted = of_kind(name, faults)
            if wanted and kind.enforcer and name not in self._enforcers:
                self._enforcers[name] = resolve_name(kind.enforcer)(router, processes)
            if name in self._enforcers:
                await self._enforcers[name].sync(wanted, state)


def _refuse(faults: Sequence[Fault], error: str) -> Plan:
    return Plan([write for fault in faults for write in fault.mark_failed(error)])
