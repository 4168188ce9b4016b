"""Explains a PodDisruptionBudget, and the evictions that it holds up."""

from collections.abc import Iterator, Sequence

from covey.api.cluster_state import ClusterState
from covey.api.objects import Key, Obj, condition_of, dig, is_terminating, labels_of, name_of, namespace_of
from covey.api.pods import is_ready, phase_of
from covey.api.resources import PDBS, PODS
from covey.api.selectors import Selector
from covey.ops.names import display_name, join_names
from covey.ops.readiness import readiness, top_level_workloads
from covey.ops.why.reason import Reason
from covey.ops.why.workloads import explain_pods, explain_workload

_NAMES_SHOWN = 5


def explain_budget(budget: Obj, state: ClusterState) -> Reason:
    name, status = display_name(budget), budget.get("status") or {}
    pods = [pod for pod in state.all(PODS, namespace_of(budget)) if _selects(budget, pod)]
    if not pods:
        return Reason(f"{name} selects no pod", "correct its selector")
    if dig(condition := condition_of(budget, "DisruptionAllowed"), "reason") == "SyncFailed":
        return Reason(f"{name} allows no eviction: {dig(condition, 'message')}")
    allowed = status.get("disruptionsAllowed", 0)
    text = (
        f"{name} allows {allowed or 'no'} eviction{'s' if allowed > 1 else ''}: "
        f"it needs {status.get('desiredHealthy', 0)} healthy, and has {status.get('currentHealthy', 0)}"
    )
    unhealthy = [pod for pod in pods if is_terminating(pod) or not is_ready(pod)]
    causes = [*explain_pods(unhealthy, state), *_missing_pods(pods, state)]
    if allowed:
        return Reason(text, causes=causes)
    if causes:
        return Reason(text, "get those pods ready first: going round the budget may cost a quorum", causes)
    return Reason(text, f"no pod can be spared even when all are ready: {_make_room(budget['spec'])}")


def _make_room(spec: Obj) -> str:
    if spec.get("maxUnavailable") in (0, "0%") or spec.get("minAvailable") == "100%":
        return "more replicas would not help, so ask the budget's owner how these pods may be moved"
    return "add a replica, and let it catch up before you drain"


def blocked_evictions(pods: Sequence[Obj], state: ClusterState) -> Iterator[Reason]:
    for budget in state.all(PDBS):
        if names := [name_of(pod) for pod in pods if _blocks(budget, pod)]:
            yield Reason(f"a drain cannot evict {join_names(names)}", causes=[explain_budget(budget, state)])


def _selects(budget: Obj, pod: Obj) -> bool:
    selector = dig(budget, "spec", "selector")
    if selector is None or namespace_of(budget) != namespace_of(pod):
        return False
    return Selector.from_spec(selector).matches(labels_of(pod))


def _blocks(budget: Obj, pod: Obj) -> bool:
    """Follows the rules of the eviction API."""
    status = budget.get("status") or {}
    if status.get("disruptionsAllowed") or is_terminating(pod) or phase_of(pod) != "Running":
        return False
    if not is_ready(pod) and (
        dig(budget, "spec", "unhealthyPodEvictionPolicy") == "AlwaysAllow"
        or status.get("currentHealthy", 0) >= status.get("desiredHealthy", 0) > 0
    ):
        return False
    return _selects(budget, pod)


def _missing_pods(pods: Sequence[Obj], state: ClusterState) -> Iterator[Reason]:
    """Yields the workloads of these pods that lack others, with the names where those are fixed."""
    namespace, selected = namespace_of(pods[0]), set(map(name_of, pods))
    for workload in top_level_workloads(state, namespace):
        own, replicas = set(map(name_of, state.pods_of(workload))), workload["spec"].get("replicas", 0)
        if not own & selected or readiness(workload, state).ready:
            continue
        if workload["kind"] in ("StatefulSet", "LeaderWorkerSet"):
            first = dig(workload, "spec", "ordinals", "start", default=0)
            # The range is capped, because `replicas` may be any number.
            ordinals = range(first, first + min(replicas, len(own) + _NAMES_SHOWN))
            names = [f"{name_of(workload)}-{ordinal}" for ordinal in ordinals]
            if missing := [name for name in names if not state.get(PODS, Key(namespace, name))]:
                text = f"there is no pod {join_names(missing, _NAMES_SHOWN)}"
                yield Reason(text, causes=[explain_workload(workload, state)])
        elif len(own) < replicas:
            yield explain_workload(workload, state)
