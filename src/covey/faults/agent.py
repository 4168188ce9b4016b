"""The controller that keeps the cluster's Fault objects in force. Its keys are the kinds of fault."""

from collections.abc import Collection, Sequence
from pkgutil import resolve_name

from covey.api.errors import CoveyError, Unavailable
from covey.api.objects import Obj, labels_of, name_of
from covey.api.resources import FAULTS, NODES, PODS
from covey.faults.enforcer import Disks, Enforcer, Host, Kubelet
from covey.faults.fault import Fault
from covey.faults.kinds import KINDS
from covey.faults.planner import has_ended, is_refused, plan_kind, read_fault, report_error
from covey.faults.pod_index import PodIndex
from covey.faults.target import PodFilter
from covey.linux.net.router import Router
from covey.reconcile.actions import Plan
from covey.reconcile.context import Context
from covey.reconcile.controller import Controller
from covey.reconcile.executor import Executor
from covey.reconcile.informers import by_node

_NAME = "faults"


class FaultAgent:
    def __init__(
        self, context: Context, router: Router | None, kubelet: Kubelet | None, disks: Disks | None = None
    ) -> None:
        """Under --simulate there is no router and no process."""
        self._context = context
        self._executor = Executor(context, _NAME)
        # One pass at a time, because kinds share the pods' networks and processes.
        self._controller: Controller[str] = Controller(context, _NAME, self._sync, workers=1)
        self.run, self.settled = self._controller.run, self._controller.settled
        self._host = None
        if router and kubelet:
            self._host = Host(router, kubelet.faults, disks, self._controller.enqueue, self._refusal)
            router.on_detach(lambda network: self._enqueue(self._index.release(network.ip)))
        self._enforcers: dict[str, Enforcer[Fault]] = {}
        self._faults: dict[str, Fault] = {}
        self._targets: dict[str, set[PodFilter]] = {}
        self._pods, nodes, faults = map(context.informers.of, (PODS, NODES, FAULTS))
        self._index = PodIndex(self._pods, nodes, faults, router.is_attached if router else lambda _: False)
        faults.on_change(self._on_fault)
        nodes.on_change(self._on_node)
        self._pods.on_change(lambda old, new: self._enqueue(self._index.update(old, new)))
        self._enqueue_all()  # the last run may have stopped in the middle of a heal

    def _on_fault(self, old: Obj | None, new: Obj | None) -> None:
        self._faults.pop(name_of(new or old or {}), None)
        if fault := new and read_fault(new):
            self._faults[fault.id] = fault
        self._enqueue_all()

    def _on_node(self, old: Obj | None, new: Obj | None) -> None:
        if not self._faults:
            return
        if (old and labels_of(old)) != (new and labels_of(new)):
            self._index.rematch(self._pods.find(by_node, name_of(new or old or {})))
        self._enqueue_all()

    def _enqueue_all(self) -> None:
        for kind in KINDS:
            self._controller.enqueue(kind)

    def _enqueue(self, changed: Collection[PodFilter]) -> None:
        for kind, targets in self._targets.items() if changed else ():
            if not targets.isdisjoint(changed):
                self._controller.enqueue(kind)

    async def _sync(self, kind: str) -> Plan:
        faults = [fault for fault in self._faults.values() if fault.kind == kind]
        ended = [fault for fault in faults if has_ended(fault, self._faults, self._context.now())]
        wanted = [fault for fault in faults if fault not in ended and not is_refused(fault)]
        self._targets[kind] = {target for fault in wanted for target in fault.targets}
        self._index.track(set().union(*self._targets.values()))
        error = await self._enforce(kind, wanted)
        if error and (new := [fault for fault in wanted if not fault.applied]):
            await self._executor.run(report_error(new, error))
            wanted = [fault for fault in wanted if fault.applied]
            error = await self._enforce(kind, wanted)
        if error:
            await self._executor.run(report_error([*wanted, *ended], error))
            raise Unavailable(error)
        enforcer = self._enforcers.get(kind)
        statuses = {fault.id: enforcer.status(fault) for fault in wanted} if enforcer else {}
        return plan_kind(kind, wanted, ended, statuses, self._index, self._context.now())

    async def _enforce(self, kind: str, faults: Sequence[Fault]) -> str:
        """Returns what went wrong, if anything did."""
        if faults and (refusal := self._refusal(kind)):
            return refusal
        try:
            if enforcer := self._enforcers.get(kind):
                await enforcer.sync(faults, self._index)
        except (CoveyError, OSError) as error:
            return str(error) or repr(error)
        return ""

    def _refusal(self, kind: str) -> str:
        if self._host is None:
            return "" if KINDS[kind].simulated else "under --simulate there is no process or network to break"
        if kind not in self._enforcers:
            self._enforcers[kind] = resolve_name(KINDS[kind].enforcer)(self._host)
        return self._enforcers[kind].refusal()
