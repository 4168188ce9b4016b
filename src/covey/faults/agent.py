"""Keeps the cluster as broken as its Fault objects ask."""

from collections.abc import Sequence
from typing import Protocol

from covey.api.cluster_state import ClusterState
from covey.api.objects import Obj
from covey.api.resources import FAULTS, NODES, PODS
from covey.faults.partition.nft_script import render
from covey.faults.planner import Cut, Fault, FaultKind, active_faults, cuts, plan_faults, targeted_uids
from covey.linux.net.network_thread import NetworkThread
from covey.linux.net.nftables import NftError, run_nft
from covey.reconcile.actions import Action, Plan, set_status
from covey.reconcile.context import Context
from covey.reconcile.controller import Controller


class Processes(Protocol):
    def set_paused(self, pod_uids: frozenset[str]) -> None: ...

    def kill(self, pod_uid: str) -> None: ...


class FaultAgent:
    def __init__(self, context: Context, router: NetworkThread | None, processes: Processes | None) -> None:
        """Under --simulate there is no router and no process."""
        self._context = context
        self._router = router
        self._processes = processes
        self._cuts: list[Cut] = []
        self._informers = {resource: context.informers.of(resource) for resource in (FAULTS, NODES, PODS)}
        self._controller: Controller[None] = Controller(context, "faults", self._plan)
        self.run, self.settled = self._controller.run, self._controller.settled
        self._informers[FAULTS].on_change(lambda *_: self._controller.enqueue(None))
        self._informers[NODES].on_change(self._on_possible_target)
        self._informers[PODS].on_change(self._on_possible_target)
        self._controller.enqueue(None)  # a heal may have been cut short

    def _on_possible_target(self, old: Obj | None, new: Obj | None) -> None:
        if self._informers[FAULTS].all():
            self._controller.enqueue(None)

    async def _plan(self, _: None) -> Plan:
        state = ClusterState(
            {kind: informer.all() for kind, informer in self._informers.items()}, self._context.now()
        )
        faults = active_faults(state)
        if self._router is None or self._processes is None:
            impossible = [fault for fault in faults if fault.kind is not FaultKind.NODE_DOWN]
            if impossible:
                return Plan(_refuse(impossible, "under --simulate there is no process or network to break"))
        else:
            fresh = [fault for fault in faults if not fault.applied]
            try:
                await self._cut(self._router, cuts(faults, state))
            except NftError as error:
                if not fresh:
                    raise
                return Plan(_refuse(fresh, str(error)))
            self._processes.set_paused(targeted_uids(faults, FaultKind.PAUSE))
            for uid in targeted_uids(fresh, FaultKind.KILL):
                self._processes.kill(uid)
        return Plan(plan_faults(faults, state))

    async def _cut(self, router: NetworkThread, wanted: list[Cut]) -> None:
        if wanted != self._cuts:
            await run_nft(router, render(wanted))
            self._cuts = wanted


def _refuse(faults: Sequence[Fault], error: str) -> list[Action]:
    return [write for fault in faults for write in set_status(FAULTS, fault.obj, {"error": error})]
