"""Names the NetworkPolicies that deny the connections which a pod or a Service is likely to need."""

from collections.abc import Iterator, Sequence

from covey.api.cluster_state import ClusterState
from covey.api.objects import Obj, controller_of, labels_of, name_of, namespace_of
from covey.api.pods import all_containers, ip_of, is_finished
from covey.api.resources import NETWORK_POLICIES, PODS
from covey.api.services import target_port
from covey.api.well_known import API_IP, LWS_NAME
from covey.netpol.hosts import DNS, Host
from covey.netpol.policy import read_policy
from covey.netpol.verdict import PolicyEvaluator, is_enforced
from covey.ops.names import display_name, join_names
from covey.ops.why.reason import Reason

_MAX_PEERS, _MAX_NAMED = 20, 5
_ALLOW_DNS = "allow egress to port 53, UDP and TCP, of the pods labelled k8s-app=kube-dns in kube-system"
_ALLOW = "if it needs to, add a rule that allows it"


def explain_network_policy(obj: Obj, state: ClusterState) -> Reason:
    if not is_enforced(state):
        return Reason(f"{display_name(obj)} is not enforced", "start covey with --network-policy")
    policy = read_policy(obj)
    pods = [p for p in _live_pods(obj, state) if policy.subjects.contains(Host.of(p), {})]
    if not (pods and policy.rules):
        return Reason(f"{display_name(obj)} selects no pod", "correct its podSelector")
    directions = " and ".join(sorted(map(str.lower, policy.rules), reverse=True))
    return Reason(
        f"{display_name(obj)} limits the {directions} of {_names(pods)}",
        causes=[Reason(display_name(pods[0]), causes=denied)]
        if (denied := list(denied_to_pod(pods[0], state)))
        else [],
    )


def denied_to_pod(pod: Obj, state: ClusterState) -> Iterator[Reason]:
    """What a pod cannot reach: DNS, the API, and the declared ports of the other pods of its workload."""
    if not state.all(NETWORK_POLICIES) or not ip_of(pod) or is_finished(pod):
        return
    evaluator, source = PolicyEvaluator(state), Host.of(pod)
    if denial := evaluator.denial(source, DNS, "UDP", 53):
        yield Reason(f"its DNS queries are denied by {denial}", _ALLOW_DNS)
    if denial := evaluator.denial(source, Host(API_IP), "TCP", 443):
        yield Reason(f"its connections to the API server are denied by {denial}")
    workload, reported = _workload_of(pod), set[tuple[str, int]]()
    peers = [p for p in _live_pods(pod, state) if workload and _workload_of(p) == workload and ip_of(p)]
    for peer in peers[:_MAX_PEERS]:
        declared = (port for container in all_containers(peer) for port in container.get("ports", ()))
        for protocol, number in sorted({(p["protocol"], p["containerPort"]) for p in declared} - reported):
            if denial := evaluator.denial(source, Host.of(peer), protocol, number):
                reported.add((protocol, number))
                text = (
                    f"its connections to port {number}/{protocol} of {name_of(peer)} are denied by {denial}"
                )
                yield Reason(text, _ALLOW)


def denied_to_service(service: Obj, backends: Sequence[Obj], state: ClusterState) -> Iterator[Reason]:
    """For each port, the pods of the namespace that cannot reach the Service's first pod."""
    backend = next(filter(ip_of, backends), None)
    if backend is None or not state.all(NETWORK_POLICIES):
        return
    evaluator, destination = PolicyEvaluator(state), Host.of(backend)
    clients = [(pod, Host.of(pod)) for pod in _live_pods(service, state) if ip_of(pod)]
    for port in service["spec"].get("ports", ()):
        if (number := target_port(backend, port)) is None:
            continue
        denied: dict[str, list[Obj]] = {}
        for pod, source in clients:
            if denial := evaluator.denial(source, destination, port["protocol"], number):
                denied.setdefault(str(denial), []).append(pod)
        for cause, pods in list(denied.items())[:_MAX_NAMED]:
            target = f"port {number}/{port['protocol']} of {name_of(backend)}"
            yield Reason(f"connections from {_names(pods)} to {target} are denied by {cause}")


def _live_pods(beside: Obj, state: ClusterState) -> list[Obj]:
    return [pod for pod in state.all(PODS, namespace_of(beside)) if not is_finished(pod)]


def _workload_of(pod: Obj) -> str:
    return labels_of(pod).get(LWS_NAME) or (controller_of(pod) or {}).get("uid", "")


def _names(pods: Sequence[Obj]) -> str:
    return join_names([name_of(pod) for pod in pods], _MAX_NAMED)
