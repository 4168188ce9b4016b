"""Creates and deletes Fault objects, on behalf of the commands in `covey.faults`."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress

from covey.api.cluster_state import ClusterState
from covey.api.errors import CoveyError, NotFound
from covey.api.kinds.disaggregatedset.roles import SET_NAME
from covey.api.name_syntax import dns_subdomain_problem
from covey.api.objects import Obj, dig, key_of, name_of
from covey.api.pods import is_finished
from covey.api.resources import FAULTS, NODES, PODS, Resource
from covey.api.selectors import Selector
from covey.api.well_known import LWS_NAME
from covey.client.http import HttpClient
from covey.faults.fault import Fault, fault_object
from covey.faults.planner import active_faults, is_refused, read_fault
from covey.faults.quantities import positive_seconds
from covey.faults.target import ENDPOINTS, Target, node_under, pod_and_node_labels
from covey.ops.cluster_reader import read_cluster, watch_cluster
from covey.ops.lookup import (
    find_object,
    find_object_of_kind,
    find_pods,
    is_workload_reference,
    suggest_names,
)
from covey.ops.names import reference_to
from covey.ops.wait import network_settled

_TIMEOUT_SECONDS = 60
#: For the kinds that have no selector, the label in which their pods carry their name.
_NAME_LABELS = {"LeaderWorkerSet": LWS_NAME, "DisaggregatedSet": SET_NAME}


class ClientInjector:
    """Implements `covey.faults.command.Injector` with an API client."""

    def __init__(self, client: HttpClient) -> None:
        self._client = client

    async def find_pods(self, given: str | Sequence[str], namespace: str | None) -> tuple[Target, list[Obj]]:
        if not isinstance(given, str):
            if not isinstance(given, list | tuple) or not all(isinstance(name, str) for name in given):
                raise TypeError(f"pods must be a name, a selector or a list of names, not {given!r}")
            return await self._find_by_name(given, namespace or "default")
        if not given.strip():
            raise CoveyError("a fault needs a pod's name or a label selector, not empty text")
        if given.startswith("@"):
            raise CoveyError(f"{given!r} is not a pod; only partition and link take {', '.join(ENDPOINTS)}")
        names = given.split(",")
        if any(dns_subdomain_problem(name.lower().removeprefix("pod/")) for name in names):
            return await self._find_by_selector_or_workload(given, namespace)
        try:
            return await self._find_by_name(names, namespace or "default")
        except NotFound:
            if len(names) > 1:  # `app,tier` is also a selector, of the pods that have both labels
                with suppress(CoveyError):
                    return await self._find_by_selector(given, namespace or "")
            raise

    async def _find_by_selector_or_workload(
        self, text: str, namespace: str | None
    ) -> tuple[Target, list[Obj]]:
        """`job/x` is also a selector, of the pods that have that label. It stays one if any pod does."""
        try:
            return await self._find_by_selector(text, namespace or "")
        except CoveyError:
            names = text.split(",")
            if not all(is_workload_reference(name) or not dns_subdomain_problem(name) for name in names):
                raise
        return await self._find_by_name(names, namespace or "default")

    async def _pods_of(self, resource: Resource, obj: Obj) -> list[Obj]:
        pods = await find_pods(self._client, resource, obj)
        if live := [pod for pod in pods if resource == PODS or not is_finished(pod)]:
            return live
        raise CoveyError(f"every pod of {reference_to(obj)} has finished")

    async def _find_by_name(self, given: Sequence[str], namespace: str) -> tuple[Target, list[Obj]]:
        if not given or not all(given):
            raise CoveyError("a fault needs the names of pods, not an empty list or name")
        named = [await find_object(self._client, name, namespace) for name in given]
        found = [pod for resource, obj in named for pod in await self._pods_of(resource, obj)]
        if len(named) == 1 and (selector := _selector_of(named[0][1])):
            # A selector covers later pods too, but must not catch those of another workload.
            target = Target(namespace, selector=selector)
            matched = target.pods(await read_cluster(self._client, (PODS, NODES), namespace))
            if {name_of(pod) for pod in matched if not is_finished(pod)} == set(map(name_of, found)):
                return target, found
        pods = {name_of(pod): pod for pod in found}
        if len(pods) == 1:
            return Target(namespace, pod=name_of(found[0])), found[:1]
        return Target(namespace, names=tuple(pods)), list(pods.values())

    async def _find_by_selector(self, text: str, namespace: str) -> tuple[Target, list[Obj]]:
        target = Target.read({"namespace": namespace, "selector": text})
        state = await read_cluster(self._client, (PODS, NODES), namespace)
        if pods := target.pods(state):
            return target, pods
        seen = (pod_and_node_labels(pod, node_under(pod, state)) for pod in state.all(PODS))
        labels = (f"{key}={value}" for some in seen for key, value in some.items())
        raise CoveyError(f"no pod matches {text!r}{suggest_names(text, labels)}")

    async def find_node(self, name: str) -> Obj:
        return await find_object_of_kind(self._client, NODES, name, "")

    async def create(self, spec: Obj, duration: float | str | None = None) -> Fault:
        if duration is not None:
            spec = {**spec, "duration": positive_seconds(duration, "duration")}
        created = await self._client.create(FAULTS, fault_object(spec, generateName=f"{spec['kind']}-"))
        try:
            return await self._wait_until_in_force(created)
        except (CoveyError, TimeoutError, asyncio.CancelledError):
            with suppress(CoveyError):  # the caller gets no ID to heal it by
                await self.delete(created)
            raise

    async def _wait_until_in_force(self, created: Obj) -> Fault:
        key = key_of(created)
        async with asyncio.timeout(_TIMEOUT_SECONDS), watch_cluster(self._client, [FAULTS]) as watcher:
            state = await watcher.until(lambda s: (f := s.get(FAULTS, key)) is None or bool(f.get("status")))
        # A short fault may be over already.
        stored = state.get(FAULTS, key) or (created if "duration" in created["spec"] else None)
        if stored is None or (fault := read_fault(stored)) is None:
            raise CoveyError("the fault was healed before it took effect")
        if is_refused(fault):
            raise CoveyError(f"cannot {fault}: {fault.error}")
        await network_settled(self._client)
        return fault

    async def delete(self, fault: Obj) -> None:
        with suppress(NotFound):
            await self._client.delete(FAULTS, key_of(fault))

    async def wait_for_pods(self, condition: Callable[[ClusterState], bool]) -> None:
        async with asyncio.timeout(_TIMEOUT_SECONDS), watch_cluster(self._client, [PODS]) as watcher:
            await watcher.until(condition)


def _selector_of(workload: Obj) -> str:
    if label := _NAME_LABELS.get(workload["kind"]):
        return f"{label}={name_of(workload)}"
    return str(Selector.from_spec(dig(workload, "spec", "selector", default={})))


async def list_faults(client: HttpClient) -> list[Fault]:
    return active_faults(await read_cluster(client, [FAULTS]))


async def heal(client: HttpClient, fault_id: str | None = None, *, missing_ok: bool = False) -> list[str]:
    """Ends one fault or all, and returns their descriptions. The agent ends the steps of a `random`."""
    stored = {name_of(obj): obj for obj in (await client.list(FAULTS)).items}
    if fault_id is None:
        ending = [obj for obj in stored.values() if not dig(obj, "spec", "partOf")]
    elif fault_id not in stored and not missing_ok:
        raise NotFound(f"there is no fault {fault_id!r}{suggest_names(fault_id, stored)}")
    elif whole := dig(stored.get(fault_id), "spec", "partOf"):
        raise CoveyError(f"{fault_id} is a step of {whole}; heal that instead")
    else:
        ending = [stored[fault_id]] if fault_id in stored else []
    await asyncio.gather(*map(ClientInjector(client).delete, ending))
    await network_settled(client)
    return [str(read_fault(obj) or name_of(obj)) for obj in ending]
