"""Decides which of a DaemonSet's pods to create and delete, and its status."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from covey.api.objects import Obj, is_terminating, labels_of, name_of, parse_time, with_metadata
from covey.api.pods import available_at, is_finished, is_ready, node_of
from covey.api.resources import DAEMON_SETS, PODS
from covey.api.well_known import REVISION_HASH
from covey.controllers.common.pod_control import MAX_PODS_PER_SYNC, delete_pod, pod_from_template
from covey.controllers.common.sets.steps import plan_of
from covey.controllers.daemonset.nodes import Placement, pinned_to, placement_of, target_node
from covey.controllers.daemonset.revisions import hash_of, sync_revisions
from covey.controllers.daemonset.rollout import NodePods, limits_of, nodes_to_replace, nodes_to_surge
from covey.reconcile.actions import Action, Create, Plan, set_status

#: A failed pod stays until it is this old, so that a node which fails every pod causes no busy loop.
_FAILED_POD_SECONDS = 2


@dataclass(frozen=True, slots=True)
class _View:
    obj: Obj
    hash: str
    placement: Placement
    #: Each node's pods, bound ones first and then oldest first.
    pods: Mapping[str, Sequence[Obj]]
    now: float

    def is_new(self, pod: Obj) -> bool:
        return labels_of(pod).get(REVISION_HASH) == self.hash

    def available_at(self, pod: Obj) -> float | None:
        return available_at(pod, self.obj["spec"].get("minReadySeconds", 0))

    def is_available(self, pod: Obj) -> bool:
        return (time := self.available_at(pod)) is not None and time <= self.now

    def live(self, node: str) -> tuple[list[Obj], list[Obj]]:
        """The node's new pods and its old ones."""
        pods = [pod for pod in self.pods.get(node, ()) if not is_terminating(pod) and not is_finished(pod)]
        return [pod for pod in pods if self.is_new(pod)], [pod for pod in pods if not self.is_new(pod)]


def plan_daemon_set(
    daemon_set: Obj, pods: Sequence[Obj], nodes: Sequence[Obj], revisions: Sequence[Obj], now: float
) -> Plan:
    by_node: dict[str, list[Obj]] = defaultdict(list)
    for pod in sorted(pods, key=lambda p: (not node_of(p), p["metadata"]["creationTimestamp"], name_of(p))):
        by_node[target_node(pod)].append(pod)
    view = _View(daemon_set, hash_of(daemon_set), placement_of(daemon_set, nodes), dict(by_node), now)
    status = set_status(DAEMON_SETS, daemon_set, _status(view))
    if is_terminating(daemon_set):
        return Plan(status)
    history = plan_of(
        daemon_set, sync_revisions(daemon_set, revisions, {labels_of(p).get(REVISION_HASH, "") for p in pods})
    )
    surge, unavailable = limits_of(daemon_set["spec"]["updateStrategy"], len(view.placement.wanted))
    changes = [delete_pod(pod, daemon_set) for pod in _surplus(view, surging=surge > 0)]
    # A node gets its pod only once the last one has gone, unless the set surges.
    changes += [_create(view, node) for node in sorted(view.placement.wanted - view.pods.keys())]
    if not changes and daemon_set["spec"]["updateStrategy"]["type"] == "RollingUpdate":
        changes = _roll(view, surge, unavailable)
    times = [_removable_at(pod) if is_finished(pod) else view.available_at(pod) for pod in pods]
    wake_at = min((time for time in times if time is not None and time > now), default=None)
    # Doubling, so that a template which the server refuses costs one request a pass.
    changes = changes[: min(len(pods) + 1, MAX_PODS_PER_SYNC)]
    return Plan([*history.actions, *changes, *status], wake_at)


def _removable_at(finished: Obj) -> float:
    return parse_time(finished["metadata"]["creationTimestamp"]) + _FAILED_POD_SECONDS


def _surplus(view: _View, *, surging: bool) -> Iterator[Obj]:
    for node, everyone in view.pods.items():
        pods = [pod for pod in everyone if not is_terminating(pod)]
        if node not in view.placement.kept:
            yield from pods
            continue
        yield from (pod for pod in pods if is_finished(pod) and _removable_at(pod) <= view.now)
        new, old = view.live(node)
        if not surging:
            yield from [pod for pod in pods if not is_finished(pod)][1:]
            continue
        yield from (*new[1:], *old[1:])
        if new and old and (view.is_available(new[0]) or not is_ready(old[0])):
            yield old[0]


def _roll(view: _View, surge: int, unavailable: int) -> list[Action]:
    # With surge, a node that gets no new pod keeps its old one, or the rollout could never replace it.
    nodes = []
    for node in sorted(view.placement.wanted if surge else view.placement.wanted | view.pods.keys()):
        new, old = view.live(node)
        nodes.append(NodePods(node, len(new), len(old), any(map(view.is_available, (old or new)[:1]))))
    if surge:
        return [_create(view, node) for node in nodes_to_surge(nodes, surge)]
    return [delete_pod(view.live(node)[1][0], view.obj) for node in nodes_to_replace(nodes, unavailable)]


def _create(view: _View, node: str) -> Action:
    pod = pod_from_template(view.obj, f"{name_of(view.obj)}-")
    pod = with_metadata(pod, labels={**labels_of(pod), REVISION_HASH: view.hash})
    return Create(PODS, {**pod, "spec": pinned_to(pod["spec"], node)}, view.obj)


def _status(view: _View) -> Obj:
    wanted = view.placement.wanted
    scheduled = [pods[0] for node, pods in view.pods.items() if node in wanted]
    available = sum(map(view.is_available, scheduled))
    omitted_if_zero = {
        "updatedNumberScheduled": sum(map(view.is_new, scheduled)),
        "numberAvailable": available,
        "numberUnavailable": len(wanted) - available,
    }
    return {
        "currentNumberScheduled": len(scheduled),
        "numberMisscheduled": len(view.pods) - len(scheduled),
        "desiredNumberScheduled": len(wanted),
        "numberReady": sum(map(is_ready, scheduled)),
        "observedGeneration": view.obj["metadata"]["generation"],
        **{field: count for field, count in omitted_if_zero.items() if count},
    }
