"""Explains why a Service has no endpoints, or not the expected ones."""

from collections.abc import Iterator, Sequence

from covey.api.cluster_state import ClusterState
from covey.api.objects import Obj, dig, key_of, labels_of, name_of, namespace_of
from covey.api.pods import all_containers, is_finished, is_ready
from covey.api.resources import PODS
from covey.api.services import selector_of, target_port
from covey.api.well_known import API_IP
from covey.ops.names import display_name
from covey.ops.status import published_endpoints
from covey.ops.why.network_policies import denied_to_service
from covey.ops.why.pods import selector_mismatch
from covey.ops.why.reason import CORRECT_THE_SELECTOR, Reason
from covey.ops.why.workloads import explain_pods


def explain_service(service: Obj, state: ClusterState) -> Reason:
    if alias := dig(service, "spec", "externalName"):
        return Reason(f"{display_name(service)} is a DNS alias for {alias}")
    if dig(service, "spec", "clusterIP") == API_IP:
        return Reason(f"{display_name(service)} leads to the cluster's API server")
    count = len({tuple(e["addresses"]) for e in published_endpoints(state).get(key_of(service), ())})
    headline = f"{display_name(service)} has {count or 'no'} ready endpoint{'' if count == 1 else 's'}"
    if not selector_of(service):
        advice = "" if count else "have whatever keeps its EndpointSlices list a ready address"
        return Reason(
            headline, causes=[Reason("it has no selector, so its endpoints are set by hand", advice)]
        )
    pods = [pod for pod in state.all(PODS, namespace_of(service)) if not is_finished(pod)]
    selected = [pod for pod in pods if not selector_mismatch(service, pod)]
    if not selected:
        return Reason(headline, causes=[_selects_nothing(service, pods)])
    unready = explain_pods([pod for pod in selected if not is_ready(pod)], state)
    denied = denied_to_service(service, selected, state)
    return Reason(headline, causes=[*_port_mismatches(service, selected), *denied, *unready])


def _selects_nothing(service: Obj, pods: Sequence[Obj]) -> Reason:
    selector = selector_of(service)
    text = f"no pod matches its selector {','.join(f'{key}={value}' for key, value in selector.items())}"
    if not pods:
        return Reason(text, f"namespace {namespace_of(service)} has no pods: apply the workload there")

    def similarity(pod: Obj) -> tuple[int, int]:
        return len(selector.items() & labels_of(pod).items()), len(selector.keys() & labels_of(pod).keys())

    nearest = Reason(f"it {selector_mismatch(service, max(pods, key=similarity))}")
    return Reason(text, CORRECT_THE_SELECTOR, [nearest])


def _port_mismatches(service: Obj, pods: Sequence[Obj]) -> Iterator[Reason]:
    declared = [port for pod in pods for c in all_containers(pod) for port in c.get("ports", ())]
    offered = ", ".join(sorted({_describe_port(port) for port in declared})) or "none"
    for port in service["spec"].get("ports", ()):
        target = port.get("targetPort", port["port"])
        prefix = f"its port {port['port']} targets {target}/{port['protocol']}"
        if lacking := [pod for pod in pods if target_port(pod, port) is None]:
            text = (
                f"{prefix}, but {name_of(lacking[0])} has no port of that name (the pods declare: {offered})"
            )
            yield Reason(text, "correct targetPort, or name the container's port")
        elif (
            isinstance(target, int)
            and declared
            and not any(_port_matches(d, target, port["protocol"]) for d in declared)
        ):
            yield Reason(
                f"{prefix}, but the pods declare: {offered}", "unless they listen there too, set targetPort"
            )


def _port_matches(port: Obj, number: int, protocol: str) -> bool:
    return (port["containerPort"], port["protocol"]) == (number, protocol)


def _describe_port(port: Obj) -> str:
    return f"{port.get('name', '')} {port['containerPort']}/{port['protocol']}".strip()
