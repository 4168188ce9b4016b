"""Breaking a cluster on purpose. Each call returns once its fault is in force."""

import asyncio
import hashlib
from contextlib import suppress
from dataclasses import asdict

import orjson

from covey.api.cluster_state import ClusterState
from covey.api.errors import AlreadyExists, CoveyError, NotFound
from covey.api.objects import Key, Obj, dig, key_of, name_of, uid_of
from covey.api.pods import container_statuses
from covey.api.resources import FAULTS, NODES, PODS
from covey.api.syntax import dns_subdomain_problem
from covey.client.http import HttpClient
from covey.faults.planner import Fault, FaultKind, Target, pod_and_node_labels, pod_reference
from covey.ops.cluster_reader import following, read_cluster
from covey.ops.references import find_one, near
from covey.ops.wait import network_settled

_PATIENCE = 60


async def partition(
    client: HttpClient, first: str, second: str, namespace: str | None, *, one_way: bool
) -> str:
    (a, a_pods), (b, b_pods) = [await _choose(client, text, namespace) for text in (first, second)]
    if len({uid_of(pod) for pod in (*a_pods, *b_pods)}) == 1:
        raise CoveyError(f"both sides are the one pod {name_of(a_pods[0])}, and a pod always reaches itself")
    spec = {"kind": FaultKind.PARTITION, "sides": [asdict(a), asdict(b)], "oneWay": one_way}
    return str(await _inject(client, spec))


async def pause(client: HttpClient, target: str, namespace: str | None) -> str:
    _, pods = await _choose(client, target, namespace)
    return str(await _inject(client, {"kind": FaultKind.PAUSE, "pods": list(map(pod_reference, pods))}))


async def kill(client: HttpClient, target: str, namespace: str | None) -> str:
    _, pods = await _choose(client, target, namespace)
    fault = await _inject(client, {"kind": FaultKind.KILL, "pods": list(map(pod_reference, pods))})
    await _remove(client, fault.obj)

    def deaths_reported(state: ClusterState) -> bool:
        return all(_running(pod).isdisjoint(_running(state.get(PODS, key_of(pod)))) for pod in pods)

    async with asyncio.timeout(_PATIENCE), following(client, [PODS]) as follower:
        await follower.until(deaths_reported)
    return str(fault) if any(map(_running, pods)) else f"{fault}: no process was running"


async def node_down(client: HttpClient, name: str) -> str:
    node = await find_one(client, NODES, name, "")
    return str(await _inject(client, {"kind": FaultKind.NODE_DOWN, "node": name_of(node)}))


async def heal(client: HttpClient) -> list[str]:
    faults = (await client.list(FAULTS)).items
    await asyncio.gather(*(_remove(client, fault) for fault in faults))
    await network_settled(client)
    return [str(Fault.read(fault) or name_of(fault)) for fault in faults]


async def _choose(client: HttpClient, text: str, namespace: str | None) -> tuple[Target, list[Obj]]:
    """With no namespace, a name is in `default`, and a selector (a zone, say) covers them all."""
    if not text.strip():
        raise CoveyError("a fault needs a pod's name or a label selector, not empty text")
    if dns_subdomain_problem(text.lower().removeprefix("pod/")) is None:
        pod = await find_one(client, PODS, text, namespace or "default")
        return Target(namespace or "default", pod=name_of(pod)), [pod]
    target = Target(namespace or "", selector=text)
    state = await read_cluster(client, (PODS, NODES), target.namespace)
    if pods := target.pods(state):
        return target, pods
    labels = (f"{k}={v}" for pod in state.all(PODS) for k, v in pod_and_node_labels(pod, state).items())
    raise CoveyError(f"no pod matches {text!r}{near(text, labels)}")


async def _inject(client: HttpClient, spec: Obj) -> Fault:
    # Named by content, so that asking twice is one fault.
    key = Key("", f"{spec['kind']}-{hashlib.sha256(orjson.dumps(spec)).hexdigest()[:10]}")
    obj = {
        "apiVersion": FAULTS.api_version,
        "kind": FAULTS.kind,
        "metadata": {"name": key.name},
        "spec": spec,
    }
    if spec["kind"] is FaultKind.KILL:  # an act, not a state
        obj["metadata"] = {"generateName": "kill-"}
    with suppress(AlreadyExists):
        key = key_of(await client.create(FAULTS, obj))
    async with asyncio.timeout(_PATIENCE), following(client, [FAULTS]) as follower:
        state = await follower.until(lambda s: (f := s.get(FAULTS, key)) is None or bool(f.get("status")))
    stored = state.get(FAULTS, key)
    if stored is None or (fault := Fault.read(stored)) is None:
        raise CoveyError("the fault was healed before it took effect")
    if error := dig(stored, "status", "error"):
        await _remove(client, stored)
        raise CoveyError(f"cannot {fault}: {error}")
    await network_settled(client)
    return fault


async def _remove(client: HttpClient, fault: Obj) -> None:
    with suppress(NotFound):
        await client.delete(FAULTS, key_of(fault))


def _running(pod: Obj | None) -> set[tuple[str, str, int]]:
    """Each run of a container that the pod's status says is under way."""
    if pod is None:
        return set()
    running = (status for status in container_statuses(pod) if dig(status, "state", "running") is not None)
    return {(uid_of(pod), status["name"], status["restartCount"]) for status in running}
