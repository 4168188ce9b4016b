"""Keeps each Service's EndpointSlices and v1 Endpoints in step with its pods."""

import asyncio
from collections.abc import Hashable, Iterable

from covey.api.endpointslices import by_service, endpoints_of, pod_name_of, service_of
from covey.api.errors import Forbidden
from covey.api.objects import Key, Obj, is_terminating, key_of, labels_of, name_of, namespace_of
from covey.api.pods import ip_of, node_of
from covey.api.resources import ENDPOINT_SLICES, ENDPOINTS, NAMESPACES, NODES, PODS, SERVICES
from covey.api.selectors import Selector
from covey.api.services import read_ports, selector_of
from covey.api.well_known import ZONE
from covey.controllers.endpoints.endpoints import (
    ENDPOINTS_MANAGED_BY,
    PodEndpoint,
    plan_endpoints,
    pod_endpoint_of,
)
from covey.controllers.endpoints.endpointslices import FROM_PODS, MANAGED_BY, plan_slices
from covey.controllers.endpoints.mirroring import FROM_ENDPOINTS, plan_mirror
from covey.controllers.endpoints.service_index import ServiceIndex
from covey.reconcile.actions import MAX_ACTIONS_PER_PASS, Action, Delete, Plan
from covey.reconcile.context import Context
from covey.reconcile.controller import Controller
from covey.reconcile.executor import Executor
from covey.reconcile.informers import by_node

# Nothing waits for the empty objects of a Service without pods, so a flood of such Services gets them
# at the pace of upstream's default rate limit.
_EMPTY_BURST = 50
_SECONDS_PER_EMPTY = 0.1
# One Endpoints object lists the whole Service, so large ones are rewritten less often.
_MAX_UNTHROTTLED_ADDRESSES = 10
_SECONDS_PER_ADDRESS = 0.002


def _by_listed_pod(slice_: Obj) -> Iterable[Hashable]:
    if labels_of(slice_).get(MANAGED_BY) != FROM_PODS:
        return ()
    service = service_of(slice_)
    return [(service, pod_name_of(endpoint)) for endpoint in endpoints_of(slice_)]


class EndpointsController:
    def __init__(self, context: Context) -> None:
        self._now = context.now
        self._executor = Executor(context, "endpoints")
        self._slice_controller = Controller[Key](context, "endpoint-slices", self._write_slices)
        self._endpoints_controller = Controller[Key](context, "endpoints", self._plan_endpoints)
        self._index = ServiceIndex()
        self._pod_endpoints: dict[Key, dict[str, PodEndpoint]] = {}
        self._changed: dict[Key, set[str]] = {}  # pods whose entries in the slices may be out of date
        self._endpoints_written_at: dict[Key, float] = {}
        self._orphaned: dict[Key, Obj] = {}  # Endpoints, from any writer, whose Service was deleted
        self._awaiting_empty: dict[Key, None] = {}
        self._has_empty = asyncio.Event()
        self._namespaces = context.informers.of(NAMESPACES)
        self._services = context.informers.of(SERVICES)
        self._pods = context.informers.of(PODS)
        self._nodes = context.informers.of(NODES)
        self._slices = context.informers.of(ENDPOINT_SLICES)
        self._endpoints = context.informers.of(ENDPOINTS)
        self._services.on_change(self._on_service)
        self._pods.on_change(self._on_pod)
        self._nodes.on_change(self._on_node)
        self._slices.on_change(self._on_slice)
        self._endpoints.on_change(self._on_endpoints)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._slice_controller.run())
            group.create_task(self._endpoints_controller.run())
            await self._release_empty_services()

    async def settled(self, pod: Obj | None = None) -> None:
        """Wait until the slices reflect every change seen so far, or raise ReconcileFailed. With `pod`, only
        a failure for one of its own Services is raised."""
        await self._slice_controller.settled(lambda key: pod is None or key in self._selecting(pod))

    def _enqueue(self, key: Key) -> None:
        self._awaiting_empty.pop(key, None)
        self._slice_controller.enqueue(key)
        self._endpoints_controller.enqueue(key)

    async def _release_empty_services(self) -> None:
        clock = asyncio.get_running_loop().time
        due = 0.0
        while await self._has_empty.wait():
            due = max(due, clock() - _EMPTY_BURST * _SECONDS_PER_EMPTY) + _SECONDS_PER_EMPTY
            await asyncio.sleep(max(0.0, due - clock()))
            if self._awaiting_empty:
                self._enqueue(self._awaiting_empty.popitem()[0])  # the newest: someone may be looking
            if not self._awaiting_empty:
                self._has_empty.clear()

    def _on_service(self, old: Obj | None, new: Obj | None) -> None:
        key = key_of(new or old or {})
        if selector := selector_of(old):
            self._index.remove(key, selector)
        if before := self._pod_endpoints.pop(key, None):
            self._changed.setdefault(key, set()).update(before)
        if selector := selector_of(new):
            self._index.add(key, selector)
            for pod in self._pods.select(key.namespace, Selector.from_map(selector)):
                self._set_pod_endpoint(key, name_of(pod), pod)
        endpoints = self._endpoints.get(key)
        if new is None and endpoints:
            self._orphaned[key] = endpoints
        if before or endpoints or self._slices.find(by_service, key):
            self._enqueue(key)
        elif not selector:
            self._awaiting_empty.pop(key, None)
        elif key not in self._pod_endpoints:
            self._awaiting_empty[key] = None
            self._has_empty.set()

    def _on_pod(self, old: Obj | None, new: Obj | None) -> None:
        now = self._selecting(new)
        if old and (new is None or not now or labels_of(old) != labels_of(new)):
            for key in set(self._selecting(old)).difference(now):
                self._set_pod_endpoint(key, name_of(old), None)
        if new:
            for key in now:
                self._set_pod_endpoint(key, name_of(new), new)

    def _selecting(self, pod: Obj | None) -> list[Key]:
        return self._index.selecting(namespace_of(pod), labels_of(pod)) if pod and ip_of(pod) else []

    def _on_node(self, old: Obj | None, new: Obj | None) -> None:
        if (old and labels_of(old).get(ZONE)) != (new and labels_of(new).get(ZONE)):
            for pod in self._pods.find(by_node, name_of(new or old or {})):
                self._on_pod(pod, pod)

    def _set_pod_endpoint(self, key: Key, name: str, pod: Obj | None) -> None:
        service = self._services.get(key)
        entry = (
            pod_endpoint_of(service, pod, self._nodes.get(Key("", node_of(pod)))) if service and pod else None
        )
        if self._pod_endpoints.get(key, {}).get(name) == entry:
            return
        if entry:
            self._pod_endpoints.setdefault(key, {})[name] = entry
        else:
            del self._pod_endpoints[key][name]
            if not self._pod_endpoints[key]:
                del self._pod_endpoints[key]
        self._changed.setdefault(key, set()).add(name)
        self._enqueue(key)

    def _on_slice(self, old: Obj | None, new: Obj | None) -> None:
        """Rechecks every changed endpoint, whoever changed it, which repairs edits and stale writes."""
        same_place = old and new and (read_ports(old), labels_of(old)) == (read_ports(new), labels_of(new))
        for slice_, other in ((old, new), (new, old)):
            if slice_ and labels_of(slice_).get(MANAGED_BY) in (FROM_PODS, FROM_ENDPOINTS):
                unchanged = {pod_name_of(e): e for e in endpoints_of(other)} if same_place else {}
                names = (
                    name for e in endpoints_of(slice_) if unchanged.pop(name := pod_name_of(e), None) != e
                )
                self._changed.setdefault(service_of(slice_), set()).update(names)
                self._slice_controller.enqueue(service_of(slice_))

    def _on_endpoints(self, old: Obj | None, new: Obj | None) -> None:
        key = key_of(new or old or {})
        self._endpoints_controller.enqueue(key)
        if not selector_of(self._services.get(key)):
            self._slice_controller.enqueue(key)

    async def _write_slices(self, key: Key) -> Plan:
        """Runs its own actions, so that it can mark the pods as changed again if a write fails."""
        changed = self._changed.pop(key, set())
        try:
            if actions := self._plan_slices(key, changed):
                await self._executor.run(actions[:MAX_ACTIONS_PER_PASS])
        except Exception as error:
            if isinstance(error, Forbidden) and self._namespace_is_terminating(key):
                return Plan()
            self._changed.setdefault(key, set()).update(changed)
            raise
        if unfinished := len(actions) > MAX_ACTIONS_PER_PASS:
            self._changed.setdefault(key, set()).update(changed)
        return Plan(unfinished=unfinished)

    def _plan_slices(self, key: Key, changed: set[str]) -> list[Action]:
        service, slices = self._services.get(key), self._slices.find(by_service, key)
        ours = [s for s in slices if labels_of(s).get(MANAGED_BY) == FROM_PODS]
        mirrored = [s for s in slices if labels_of(s).get(MANAGED_BY) == FROM_ENDPOINTS]
        actions = plan_mirror(service, self._endpoints.get(key), mirrored)
        if service is None or not selector_of(service):
            return [*actions, *(Delete(ENDPOINT_SLICES, slice_) for slice_ in ours)]
        affected_slices = {
            name_of(s) for name in changed for s in self._slices.find(_by_listed_pod, (key, name))
        }
        return [
            *actions,
            *plan_slices(service, ours, self._pod_endpoints.get(key, {}), changed, affected_slices),
        ]

    def _plan_endpoints(self, key: Key) -> Plan:
        service, existing = self._services.get(key), self._endpoints.get(key)
        entries = self._pod_endpoints.get(key, {})
        if len(entries) <= _MAX_UNTHROTTLED_ADDRESSES:
            self._endpoints_written_at.pop(key, None)
        elif (
            due := self._endpoints_written_at.get(key, 0) + len(entries) * _SECONDS_PER_ADDRESS
        ) > self._now():
            return Plan(wake_at=due)
        else:
            self._endpoints_written_at[key] = self._now()
        orphaned = self._orphaned.pop(key, None)
        if not service and existing and (existing is orphaned or ENDPOINTS_MANAGED_BY in labels_of(existing)):
            return Plan([Delete(ENDPOINTS, existing)])
        if (
            service is None
            or not selector_of(service)
            or (not existing and self._namespace_is_terminating(key))
        ):
            return Plan()
        return Plan(plan_endpoints(service, entries.values(), existing))

    def _namespace_is_terminating(self, key: Key) -> bool:
        namespace = self._namespaces.get(Key("", key.namespace))
        return namespace is None or is_terminating(namespace)
