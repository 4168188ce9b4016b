"""Explains why a pod is not ready, or has no DNS name."""

from collections.abc import Iterator

from covey.api.cluster_state import ClusterState
from covey.api.objects import (
    Key,
    Obj,
    condition_of,
    controller_of,
    dig,
    has_condition,
    is_terminating,
    key_of,
    labels_of,
    name_of,
    namespace_of,
    parse_time,
)
from covey.api.pod_resources import asks_for_gpus, pod_amount
from covey.api.pods import all_containers, container_statuses, ip_of, is_finished, is_ready, node_of, phase_of
from covey.api.resources import NODES, PODS, SERVICES
from covey.api.services import publishes_unready, selector_of
from covey.api.well_known import BURST, CLUSTER_DOMAIN, GPU, HOST_GPUS
from covey.faults.fault import Fault
from covey.faults.planner import faults_on
from covey.faults.view import fault_view, remarks
from covey.ops.names import display_name
from covey.ops.status import published_endpoints
from covey.ops.why.containers import explain_container
from covey.ops.why.network_policies import denied_to_pod
from covey.ops.why.reason import (
    CORRECT_THE_SELECTOR,
    LogSource,
    Reason,
    held_by_finalizers,
    warnings_about,
)
from covey.ops.why.volumes import unbound_claims

_RESUME = "after `covey down --grace pod`, start covey with more --nodes"
_MORE_NODES = f"{_RESUME} or --zones; under a looser rule, replicas may fail together"
_SCHEDULING_ADVICE = (  # (a phrase in the scheduler's message, advice); the first match wins
    ("unbound immediate", ""),
    ("non-existent persistentvolume", ""),
    ("pod is not owner", "rename the pod's volume: that claim may hold another pod's data"),
    ("available persistent volumes", "apply a PersistentVolume that suits the claim, on a node that fits"),
    ("PersistentVolume's node affinity", "make room on a node that its volume reaches; see `kubectl get pv`"),
    ("persistentvolumeclaim", "correct the claim's name, or create the claim, which starts empty"),
    ("Insufficient", "apply a Node whose status.capacity has that resource, or ask for less"),
    ("node affinity/selector", "label a node to match (`kubectl label node`), or relax the pod's selector"),
    ("affinity", _MORE_NODES),
    ("topology spread", _MORE_NODES),
    ("unschedulable", "uncordon a node with `kubectl uncordon`, once its drain is over"),
    ("taint", ""),
    ("", _RESUME),
)


def explain_pod(pod: Obj, state: ClusterState) -> Reason:
    return Reason(_headline(pod), causes=[*_causes(pod, state), explain_dns_name(pod, state)])


def explain_pod_readiness(pod: Obj, state: ClusterState) -> Reason:
    """Explain a pod as part of a workload. A missing DNS name is mentioned only if peers may wait for it."""
    causes, name = list(_causes(pod, state)), explain_dns_name(pod, state)
    if (
        name.advice
        and pod["spec"].get("subdomain")
        and phase_of(pod) == "Running"
        and not is_terminating(pod)
    ):
        causes.append(name)
    return Reason(_headline(pod), causes=causes)


def _headline(pod: Obj) -> str:
    if is_terminating(pod):
        return f"{display_name(pod)} is terminating"
    if is_finished(pod):
        detail = dig(pod, "status", "message", default="").strip()
        return f"{display_name(pod)} has {phase_of(pod).lower()}" + (f": {detail}" if detail else "")
    return f"{display_name(pod)} is {'ready' if is_ready(pod) else 'not ready'}"


def _causes(pod: Obj, state: ClusterState) -> Iterator[Reason]:
    yield from map(explain_fault, faults_on(pod, state))
    if is_terminating(pod):
        yield from _explain_terminating(pod, state.now)
    elif dig(pod, "status", "reason") == "Evicted":  # its containers' exits are only the result
        yield _explain_evicted(pod)
    elif not node_of(pod):
        yield _explain_unscheduled(pod, state)
    elif not has_condition(state.get(NODES, Key("", node_of(pod))) or {}, "Ready"):
        yield Reason(
            f"its node {node_of(pod)} is down or missing",
            "bring the node back: `covey fault heal` ends a fault",
        )
    elif not is_ready(pod):
        yield from _explain_unready(pod, state)
    yield from denied_to_pod(pod, state)


def explain_fault(fault: Fault, subject: str = "it is") -> Reason:
    notes = "".join(f"; {remark}" for remark in remarks(fault_view(fault)))
    advice = f"end it with `covey fault heal {fault.part_of or fault.id}`"
    return Reason(f"{subject} under a fault: {fault}{notes}", advice)


def _explain_evicted(pod: Obj) -> Reason:
    is_volume = "EmptyDir" in dig(pod, "status", "message", default="")
    limit = "the volume's sizeLimit" if is_volume else "resources.limits.ephemeral-storage"
    again = "" if controller_of(pod) else "; then delete the pod and apply it again"
    return Reason("it was evicted for the disk space that it used", f"raise {limit}, or write less{again}")


def _explain_terminating(pod: Obj, now: float) -> Iterator[Reason]:
    if grace := pod["metadata"].get("deletionGracePeriodSeconds"):
        left = min(grace, max(0, round(parse_time(pod["metadata"]["deletionTimestamp"]) - now)))
        running = [status["name"] for status in container_statuses(pod) if "running" in status["state"]]
        yield Reason(
            f"it has used {grace - left} s of a grace period of {grace} s, and has {left} s left",
            "let it finish: it may be saving data, and is killed when the time is up" if left else "",
            log=LogSource(pod, running[-1]) if running else None,
        )
    yield from held_by_finalizers(pod)


def _explain_unscheduled(pod: Obj, state: ClusterState) -> Reason:
    if gates := [gate["name"] for gate in pod["spec"].get("schedulingGates", ())]:
        if gates == [BURST]:
            return Reason(f"its {BURST} gate opens when enough lower ordinals are available")
        advice = "whatever added a gate lifts it once the pod may start: see that it runs"
        return Reason(f"it waits at the scheduling gates {', '.join(gates)}", advice)
    message = dig(condition_of(pod, "PodScheduled"), "message")
    if not message:
        scheduler = pod["spec"].get("schedulerName", "default-scheduler")
        advice = "" if scheduler == "default-scheduler" else "run that scheduler, or remove schedulerName"
        return Reason(f"it waits for {scheduler} to place it", advice)
    if f"Insufficient {GPU}" in message and (reason := _explain_host_gpus(pod, message, state)):
        return reason
    advice = next(advice for phrase, advice in _SCHEDULING_ADVICE if phrase in message)
    if ("pod affinity" in message or "topology spread" in message) and (
        key := _unknown_topology_key(pod, state)
    ):
        advice = f"no node has the label {key}: add it with `kubectl label node`, or use another topology key"
    # The scheduler's message names neither the node nor the taint.
    blockers = (
        [reason for node in state.all(NODES) for reason in scheduling_blockers(node)]
        if "taint" in message
        else []
    )
    return Reason(f"it fits on no node: {message}", advice, [*blockers[:5], *unbound_claims(pod, state)])


def _explain_host_gpus(pod: Obj, message: str, state: ClusterState) -> Reason | None:
    """Return None unless the nodes' GPUs are the host's. Then another node would not help."""
    node = next((node for node in state.all(NODES) if condition_of(node, HOST_GPUS)), None)
    if node is None:
        return None
    text, total = f"it fits on no node: {message}", int(dig(node, "status", "capacity", GPU, default=0))
    if not total:
        return Reason(text, "fix the CDI specification; `covey doctor` checks it")
    if pod_amount(pod["spec"], "limits", GPU) > total:
        return Reason(text, f"ask for at most {total}, or try placement alone with --simulate")
    holders = [
        Reason(f"{display_name(other)} has {pod_amount(other['spec'], 'limits', GPU)}")
        for other in state.all(PODS)
        if node_of(other) and not is_finished(other) and asks_for_gpus(other["spec"])
    ]
    return Reason(
        text, "it starts when enough GPUs are free: end a pod that has some and can be spared", holders
    )


def _unknown_topology_key(pod: Obj, state: ClusterState) -> str | None:
    """Return a required topology key that no node has, such as a cloud's label. More nodes would not help."""
    spec, known = pod["spec"], {key for node in state.all(NODES) for key in labels_of(node)}
    terms = dig(spec, "affinity", "podAffinity", "requiredDuringSchedulingIgnoredDuringExecution", default=())
    spreads = [
        c for c in spec.get("topologySpreadConstraints", ()) if c["whenUnsatisfiable"] == "DoNotSchedule"
    ]
    return next(
        (rule["topologyKey"] for rule in (*terms, *spreads) if rule["topologyKey"] not in known), None
    )


def scheduling_blockers(node: Obj) -> Iterator[Reason]:
    """Yield what keeps pods off a node: not being Ready, a cordon, and taints."""
    name = name_of(node)
    if not has_condition(node, "Ready"):
        message = dig(condition_of(node, "Ready"), "message", default="it has no Ready condition")
        yield Reason(f"{name} is not ready: {message}", "end any fault with `covey fault heal`")
    if dig(node, "spec", "unschedulable"):
        yield Reason(f"{name} is cordoned", f"run `kubectl uncordon {name}` once its drain is over")
    for taint in dig(node, "spec", "taints", default=()):
        text = f"{name} has the taint {taint['key']}:{taint['effect']}"
        # A pod that tolerates a built-in taint stays on a node that is dead or being drained.
        is_built_in = taint["key"].startswith("node.kubernetes.io/")
        yield Reason(text, "" if is_built_in else "add a toleration, or remove it with `kubectl taint`")


def _explain_unready(pod: Obj, state: ClusterState) -> Iterator[Reason]:
    statuses, warnings = {s["name"]: s for s in container_statuses(pod)}, warnings_about(pod, state)
    reasons = (
        explain_container(pod, c, statuses[c["name"]], warnings) for c in all_containers(pod) if statuses
    )
    if found := list(filter(None, reasons)):
        yield from found
    elif dig(condition_of(pod, "Ready"), "reason") == "ReadinessGatesNotReady":
        advice = "see that whatever sets those conditions runs; a rollout trusts them, so do not fake them"
        yield Reason(dig(condition_of(pod, "Ready"), "message"), advice)
    elif not is_finished(pod):
        yield Reason(warnings[0].get("message", "") if warnings else "it is starting")


def explain_dns_name(pod: Obj, state: ClusterState) -> Reason:
    hostname, subdomain = pod["spec"].get("hostname"), pod["spec"].get("subdomain")
    if not (hostname and subdomain):
        if dig(controller_of(pod), "kind") == "StatefulSet":
            advice = (
                "if it needs one, name a headless Service there; to change that field and keep the pods "
                "and claims, delete the set with --cascade=orphan"
            )
            return _no_dns_name("its StatefulSet has no serviceName", advice)
        return _no_dns_name("it does not set both hostname and subdomain", "")
    service = state.get(SERVICES, Key(namespace_of(pod), subdomain))
    if service is None:
        return _no_dns_name(
            f"there is no Service {subdomain}", f"create a headless Service {subdomain} that selects it"
        )
    if not selector_of(service):
        published = published_endpoints(state).get(key_of(service), ())
        if any(endpoint.get("hostname") == hostname for endpoint in published):
            return _dns_name(pod)
        advice = (
            f"if it needs one, give the Service an EndpointSlice with a ready endpoint of hostname {hostname}"
        )
        return _no_dns_name(f"Service {subdomain} has no selector, so its endpoints are set by hand", advice)
    if mismatch := selector_mismatch(service, pod):
        return _no_dns_name(f"Service {subdomain} {mismatch}", CORRECT_THE_SELECTOR)
    if not ip_of(pod) or is_finished(pod):
        return _no_dns_name("it has no address", "")
    if not (publishes_unready(service) or (is_ready(pod) and not is_terminating(pod))):
        advice = f"if peers must find it before then, set publishNotReadyAddresses on Service {subdomain}"
        return _no_dns_name("only ready pods get one", f"{advice}; its clients then reach unready pods too")
    return _dns_name(pod)


def _dns_name(pod: Obj) -> Reason:
    name = f"{pod['spec']['hostname']}.{pod['spec']['subdomain']}.{namespace_of(pod)}"
    return Reason(f"its DNS name is {name}.svc.{CLUSTER_DOMAIN}")


def _no_dns_name(because: str, advice: str) -> Reason:
    return Reason(f"it has no DNS name: {because}", advice)


def selector_mismatch(service: Obj, pod: Obj) -> str:
    """Describe why the Service does not select the pod, or return "" if it does."""
    selector, labels = selector_of(service), labels_of(pod)
    if not selector:
        return "has no selector"
    for key, value in selector.items():
        if labels.get(key) != value:
            has = f"has {key}={labels[key]}" if key in labels else f"has no label {key}"
            return f"selects {key}={value}, but {name_of(pod)} {has}"
    return ""
