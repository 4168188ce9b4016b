"""Records the timeline as the informers report changes, and answers questions about restart loops."""

import asyncio
from collections import deque
from dataclasses import asdict
from itertools import islice

from covey.api.errors import BadRequest
from covey.api.name_syntax import dns_label_problem
from covey.api.objects import Key, Obj, key_of, name_of, namespace_of, uid_of
from covey.api.pods import node_of
from covey.api.resources import (
    DAEMON_SETS,
    DEPLOYMENTS,
    DISAGGREGATED_SETS,
    EVENTS,
    FAULTS,
    LEADER_WORKER_SETS,
    NODES,
    PODS,
    STATEFUL_SETS,
)
from covey.faults.fault import Fault
from covey.faults.planner import read_fault
from covey.kubelet.container.log_archive import Run
from covey.kubelet.container.logs import last_lines_of
from covey.kubelet.directories import KubeletDirectories
from covey.linux.threads import ThreadPool
from covey.ops.names import reference_to
from covey.ops.timeline import routes
from covey.ops.timeline.entries import cluster_entry, entry, event_entry, pod_entries, workload_entries
from covey.ops.timeline.journal import Journal, encode
from covey.ops.timeline.restart_loops import RestartLoops
from covey.reconcile.context import Context

_WORKLOADS = (STATEFUL_SETS, LEADER_WORKER_SETS, DISAGGREGATED_SETS, DEPLOYMENTS, DAEMON_SETS)
#: Entries gather for this long, which is what a crash of covey can lose.
_BATCH_SECONDS = 0.25
#: Pods' changes cost less in a batch than one by one amid other work. This many take about a millisecond.
_POD_CHANGES_PER_BATCH = 200
#: A stalled disk must not fill the memory.
_MAX_UNWRITTEN = 100_000
_MAX_PODS_PER_FAULT = 1000
#: A kill may end before the exits that it caused are reported.
_EFFECT_SECONDS = 1
_MAX_JUST_ENDED = 100
_LAST_LINES = 8
_THREAD = ThreadPool("timeline")


class TimelineRecorder:
    def __init__(self, context: Context, dirs: KubeletDirectories) -> None:
        self.routes = {
            routes.FLUSH: self._serve_flush,
            routes.RESTART_LOOPS: self._serve_restart_loops,
            routes.LAST_LINES: self._serve_last_lines,
        }
        self._now, self._dirs, self._journal = context.now, dirs, Journal(dirs.history)
        self._pods, self._nodes = context.informers.of(PODS), context.informers.of(NODES)
        self._handlers = [
            (self._pods, self._on_pod),
            (context.informers.of(FAULTS), self._on_fault),
            (context.informers.of(EVENTS), self._on_event),
            *((context.informers.of(resource), self._on_workload) for resource in _WORKLOADS),
        ]
        self._pod_changes: list[tuple[float, Obj | None, Obj | None]] = []
        self._unwritten: list[bytes] = []
        self._has_work = asyncio.Event()
        self._loops = RestartLoops()
        self._rolling: set[str] = set()
        #: When each fault that is not in force yet was asked for.
        self._asked_at: dict[str, float] = {}
        self._faults: dict[str, Fault] = {}
        self._just_ended: deque[tuple[float, Fault]] = deque(maxlen=_MAX_JUST_ENDED)
        self._replaying = True

    async def run(self) -> None:
        """Start this before the components whose work it records."""
        self._record(cluster_entry("ClusterStarted", "started"))
        for informer, handler in self._handlers:
            informer.on_change(handler)
        self._replaying = False
        try:
            while True:
                await self._has_work.wait()
                await asyncio.sleep(_BATCH_SECONDS)
                await self._flush()
        finally:
            self._record(cluster_entry("ClusterStopped", "stopped"))
            await self._flush()

    def _record(self, new: Obj, time: float | None = None) -> None:
        self._record_pod_changes()
        self._queue([{"time": time or self._now(), **new}])

    def _queue(self, entries: list[Obj]) -> None:
        if len(self._unwritten) < _MAX_UNWRITTEN:
            self._unwritten += map(encode, entries)
            self._has_work.set()

    async def _flush(self) -> None:
        self._record_pod_changes()
        batch, self._unwritten = self._unwritten, []
        self._has_work.clear()
        await asyncio.shield(asyncio.wrap_future(_THREAD.submit(self._journal.append, batch)))

    def _on_pod(self, old: Obj | None, new: Obj | None) -> None:
        if not self._replaying:
            self._pod_changes.append((self._now(), old, new))
            self._has_work.set()
            if len(self._pod_changes) >= _POD_CHANGES_PER_BATCH:
                self._record_pod_changes()

    def _record_pod_changes(self) -> None:
        """Call this before the faults change, and before the restart loops are used."""
        changes, self._pod_changes = self._pod_changes, []
        entries = []
        for time, old, new in changes:
            pod = new or old or {}
            for each in pod_entries(old, new, time):
                if (self._faults or self._just_ended) and each["type"] in ("Scheduled", "Exited"):
                    each["faults"] = self._faults_on(pod, time)
                self._loops.observe(each, pod)
                entries.append(each)
        self._queue(entries)

    def _on_workload(self, old: Obj | None, new: Obj | None) -> None:
        if self._replaying or not (workload := new or old):
            return
        uid = uid_of(workload)
        for each in workload_entries(old, new, rolling=uid in self._rolling):
            self._record(each)
            if each["type"] == "RolloutStarted":
                self._rolling.add(uid)
            elif each["type"] in ("RolloutFinished", "Deleted"):
                self._rolling.discard(uid)
        if new is None:
            self._loops.forget(namespace_of(workload), reference_to(workload))

    def _on_event(self, old: Obj | None, new: Obj | None) -> None:
        if self._replaying or not (found := new and event_entry(new)):
            return
        if old is None or found["reason"] == "RecreateGroup":  # other repeats add nothing
            self._record(found)

    def _on_fault(self, old: Obj | None, new: Obj | None) -> None:
        self._record_pod_changes()
        id = name_of(new or old or {})
        if new is None:
            self._asked_at.pop(id, None)
            if (ended := self._faults.pop(id, None)) and ended.applied:
                self._just_ended.append((self._now(), ended))
                self._record(entry("FaultEnded", ended.obj, f"ended: {ended}"))
        elif fault := read_fault(new):
            before, self._faults[id] = self._faults.get(id), fault
            if before is None:
                self._asked_at[id] = self._now()
            if fault.applied and id in self._asked_at:
                hit = islice((pod for pod in self._pods.all() if self._hits(fault, pod)), _MAX_PODS_PER_FAULT)
                fields = {"pods": [str(key_of(pod)) for pod in hit], "partOf": fault.part_of}
                # It is dated from the request, since its effects can show before its status does.
                self._record(
                    entry("FaultStarted", new, f"started: {fault}", **fields), self._asked_at.pop(id)
                )

    def _faults_on(self, pod: Obj, time: float) -> list[str]:
        while self._just_ended and self._just_ended[0][0] < time - _EFFECT_SECONDS:
            self._just_ended.popleft()
        faults = (*self._faults.values(), *(fault for _, fault in self._just_ended))
        return [fault.id for fault in faults if self._hits(fault, pod)]

    def _hits(self, fault: Fault, pod: Obj) -> bool:
        node = self._nodes.get(Key("", node_of(pod)))
        return any(target.matches(pod, node) for target in fault.targets)

    async def _serve_flush(self, _: Obj) -> Obj:
        await self._flush()
        return {}

    async def _serve_restart_loops(self, _: Obj) -> Obj:
        self._record_pod_changes()
        return {"items": list(map(asdict, self._loops.current(self._now())))}

    async def _serve_last_lines(self, body: Obj) -> Obj:
        uid, container, count = (str(body.get(key, "")) for key in ("uid", "container", "restart_count"))
        if (
            dns_label_problem(uid)
            or dns_label_problem(container)
            or not (count.isdecimal() and len(count) < 11)
        ):
            raise BadRequest("uid, container and restart_count must name a run of a container")
        return {
            "lines": await last_lines_of(self._dirs, Run("", "", uid, container, int(count)), _LAST_LINES)
        }
