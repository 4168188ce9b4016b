"""Creates and deletes Fault objects, on behalf of the commands in `covey.faults`."""

import asyncio
import hashlib
from collections.abc import Callable
from contextlib import suppress

import orjson

from covey.api.cluster_state import ClusterState
from covey.api.errors import AlreadyExists, CoveyError, NotFound
from covey.api.name_syntax import dns_subdomain_problem
from covey.api.objects import Key, Obj, dig, key_of, name_of
from covey.api.resources import FAULTS, NODES, PODS
from covey.client.http import HttpClient
from covey.faults.fault import Fault
from covey.faults.planner import read_fault
from covey.faults.target import Target, pod_and_node_labels
from covey.ops.cluster_reader import read_cluster, watch_cluster
from covey.ops.lookup import find_object_of_kind, suggest_names
from covey.ops.wait import network_settled

_TIMEOUT_SECONDS = 60


class ClientInjector:
    """Implements `covey.faults.command.Injector` with an API client."""

    def __init__(self, client: HttpClient) -> None:
        self._client = client

    async def find_pods(self, text: str, namespace: str | None) -> tuple[Target, list[Obj]]:
        if not text.strip():
            raise CoveyError("a fault needs a pod's name or a label selector, not empty text")
        if dns_subdomain_problem(text.lower().removeprefix("pod/")) is None:
            pod = await find_object_of_kind(self._client, PODS, text, namespace or "default")
            return Target(namespace or "default", pod=name_of(pod)), [pod]
        target = Target(namespace or "", selector=text)
        state = await read_cluster(self._client, (PODS, NODES), target.namespace)
        if pods := target.pods(state):
            return target, pods
        labels = (f"{k}={v}" for pod in state.all(PODS) for k, v in pod_and_node_labels(pod, state).items())
        raise CoveyError(f"no pod matches {text!r}{suggest_names(text, labels)}")

    async def find_node(self, name: str) -> Obj:
        return await find_object_of_kind(self._client, NODES, name, "")

    async def create(self, spec: Obj, *, generate_name: bool = False) -> Fault:
        # The name is a hash of the spec, so that asking twice makes one fault.
        key = Key("", f"{spec['kind']}-{hashlib.sha256(orjson.dumps(spec)).hexdigest()[:10]}")
        metadata = {"generateName": f"{spec['kind']}-"} if generate_name else {"name": key.name}
        obj = {"apiVersion": FAULTS.api_version, "kind": FAULTS.kind, "metadata": metadata, "spec": spec}
        with suppress(AlreadyExists):
            key = key_of(await self._client.create(FAULTS, obj))
        async with asyncio.timeout(_TIMEOUT_SECONDS), watch_cluster(self._client, [FAULTS]) as follower:
            state = await follower.until(lambda s: (f := s.get(FAULTS, key)) is None or bool(f.get("status")))
        stored = state.get(FAULTS, key)
        if stored is None or (fault := read_fault(stored)) is None:
            raise CoveyError("the fault was healed before it took effect")
        if error := dig(stored, "status", "error"):
            await self.delete(stored)
            raise CoveyError(f"cannot {fault}: {error}")
        await network_settled(self._client)
        return fault

    async def delete(self, fault: Obj) -> None:
        with suppress(NotFound):
            await self._client.delete(FAULTS, key_of(fault))

    async def wait_for_pods(self, condition: Callable[[ClusterState], bool]) -> None:
        async with asyncio.timeout(_TIMEOUT_SECONDS), watch_cluster(self._client, [PODS]) as follower:
            await follower.until(condition)


async def heal(client: HttpClient) -> list[str]:
    """Ends every fault, and returns their descriptions."""
    faults = (await client.list(FAULTS)).items
    await asyncio.gather(*map(ClientInjector(client).delete, faults))
    await network_settled(client)
    return [str(read_fault(fault) or name_of(fault)) for fault in faults]
