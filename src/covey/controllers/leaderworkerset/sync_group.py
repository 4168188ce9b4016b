"""Reconciles one group's Service, workers, claims and restart policy, like upstream's pod controller."""

from collections.abc import Iterator, Mapping

from covey.api import lws_labels
from covey.api.objects import (
    Obj,
    annotations_of,
    is_terminating,
    labels_of,
    name_of,
    namespace_of,
    parse_time,
)
from covey.api.pods import is_finished, is_ready, node_of
from covey.api.resources import NODES, PODS
from covey.api.well_known import LWS_WORKER_INDEX, SUBDOMAIN
from covey.controllers.common.controller_ref import is_orphan
from covey.controllers.common.patches import guarded_patch
from covey.controllers.common.sets.ordinals import Ordinals, ordinal_of
from covey.controllers.common.sets.ownership import name_conflict_wait
from covey.controllers.common.sets.pod_identity import identity_labels
from covey.controllers.common.sets.steps import BATCH_SIZE, Step, Wait, WaitReason
from covey.controllers.common.sets.sync import SetView
from covey.controllers.common.sets.volume_claims import (
    create_pod_with_claims,
    sync_claims,
    sync_condemned_claims,
)
from covey.controllers.leaderworkerset.group import Failure, Group
from covey.controllers.leaderworkerset.group_identity import (
    GroupIdentity,
    group_labels,
    identity_of,
    template_at,
)
from covey.controllers.leaderworkerset.pods import build_pod
from covey.controllers.leaderworkerset.revisions import is_rolling_out, revisions_of
from covey.controllers.leaderworkerset.services import group_selector, sync_service
from covey.controllers.leaderworkerset.spec import LeaderWorkerSet
from covey.reconcile.actions import Action, Concurrently, Delete, InOrder, RecordEvent

#: A group that crashes at once would otherwise be recreated many times a second.
MIN_GROUP_AGE_SECONDS = 3


def sync_member(view: SetView[LeaderWorkerSet], index: int, leader: Obj) -> Iterator[Step]:
    if is_orphan(leader) or not view.spec.valid:
        return
    group = Group.led_by(leader, view.lister)
    template = template_at(view, group.revision)
    if not is_terminating(leader):
        if annotations_of(leader).get(lws_labels.SIZE) != str(group.size):
            yield _annotate(leader, lws_labels.SIZE, str(group.size))
        if template.needs_group_service if template else group.uses_own_service:
            yield from sync_service(leader, group_selector(view.spec.name, index), view.lister)
        yield from _repair_labels(view, index, group)
    if is_terminating(leader):
        if _is_scaled_away(view, index):  # perhaps while it was stopping for another reason
            yield from sync_condemned_group_claims(view, index, group, next_size=0)
        # The garbage collector would start only once the leader has gone.
        yield from (Delete(PODS, worker) for worker in group.workers if not is_terminating(worker))
    elif restart := _recreate_if_failed(view, group):
        yield restart
    elif template:
        yield from _sync_workers(view, group, identity_of(view, index, group.revision, template))
    elif lost := group.missing | Ordinals.of(i for i, pod in group.pods.items() if is_finished(pod)):
        cause = "it cannot be replaced alone, since the group's revision is gone"
        yield _recreate(view, group, Failure(f"{name_of(leader)}-{lost.last}", cause))


def sync_condemned_group_claims(
    view: SetView[LeaderWorkerSet], index: int, group: Group, next_size: int
) -> Iterator[Action]:
    """Applies the retention policy to the claims of the pods from worker index `next_size` up."""
    if template := template_at(view, group.revision):
        storage = identity_of(view, index, group.revision, template).storage
        for worker_index, pod in group.pods.items():
            if worker_index >= next_size:
                yield from sync_condemned_claims(view.obj, storage, pod, view.lister)


def stop_group(group: Group) -> Iterator[Action]:
    """Deletes the leader. Its Service goes with it, so workers that are named there stop first."""
    if group.uses_own_service:
        yield Concurrently([Delete(PODS, pod) for pod in group.workers if not is_terminating(pod)])
    yield Delete(PODS, group.leader)


def _repair_labels(view: SetView[LeaderWorkerSet], index: int, group: Group) -> Iterator[Action]:
    """Restores the labels by which Services and autoscalers find the group's pods."""
    shared = group_labels(namespace_of(view.obj), view.spec.name, index)
    for worker_index, pod in group.pods.items():
        wanted = {**shared, LWS_WORKER_INDEX: str(worker_index), SUBDOMAIN: pod["spec"].get("subdomain", "")}
        wanted |= identity_labels(name_of(pod))
        if not wanted.items() <= labels_of(pod).items() and not is_terminating(pod):
            yield guarded_patch(PODS, pod, {"metadata": {"labels": wanted}}, if_unchanged=False)


def _annotate(leader: Obj, key: str, value: str) -> Action:
    return guarded_patch(PODS, leader, {"metadata": {"annotations": {key: value}}}, if_unchanged=False)


def _is_scaled_away(view: SetView[LeaderWorkerSet], index: int) -> bool:
    """Whether the group is no longer wanted. In a rollout, one past `replicas` may be a surge group."""
    if index < view.spec.replicas:
        return False
    surge = view.spec.max_surge if is_rolling_out(view, revisions_of(view)) else 0
    return index >= view.spec.replicas + surge


def _recreate_if_failed(view: SetView[LeaderWorkerSet], group: Group) -> Step | None:
    """Applies the restart policy. The leader is deleted by UID, so many failures cause one restart."""
    if not group.recreates_on_failure(view.spec.restart):
        failure = Failure(name_of(group.leader), "the leader has finished")
        return _recreate(view, group, failure) if is_finished(group.leader) else None
    if deletion := next(group.pod_deletions(), None):
        return _recreate(view, group, deletion)
    if crash := next(group.crashes(), None):
        due = parse_time(group.leader["metadata"]["creationTimestamp"]) + MIN_GROUP_AGE_SECONDS
        if view.now < due <= view.now + MIN_GROUP_AGE_SECONDS:  # unless the server's clock is ahead of ours
            message = f"group {name_of(group.leader)} is about to be recreated: {crash.cause}"
            return Wait(WaitReason.RESTART_DELAY, message, (name_of(group.leader),), until=due)
        return _recreate(view, group, crash)
    return None


def _recreate(view: SetView[LeaderWorkerSet], group: Group, failure: Failure) -> Action:
    """The event has upstream's message, followed by the cause."""
    leader = name_of(group.leader)
    outcome = f"deleted leader pod {leader} to recreate group {ordinal_of(leader)}"
    message = f"Worker pod {failure.pod} failed, {outcome}: {failure.cause}"
    event = RecordEvent(view.obj, "RecreateGroup", message)
    return InOrder([*stop_group(group), event])


def _sync_workers(view: SetView[LeaderWorkerSet], group: Group, identity: GroupIdentity) -> Iterator[Step]:
    spec, lister = view.spec, view.lister
    if identity.storage.templates and identity.index in spec.desired:
        for index, pod in group.pods.items():
            if index < spec.template.size:  # the rollout deals with the other pods' claims
                yield from sync_claims(view.obj, identity.storage, pod, identity.claim_labels(index), lister)
    yield from (Delete(PODS, pod) for pod in group.workers if is_finished(pod) and not is_terminating(pod))
    if group.missing:
        if not _is_scaled_away(view, identity.index):
            yield from _start_workers(view, group, identity)
    elif group.workers and not group.was_assembled and group.recreates_on_failure(spec.restart):
        yield _annotate(group.leader, lws_labels.ASSEMBLED, "true")


def _start_workers(view: SetView[LeaderWorkerSet], group: Group, identity: GroupIdentity) -> Iterator[Step]:
    leader = group.leader
    if view.spec.workers_wait_for_leader and not is_ready(leader):
        yield _wait_for_leader(leader, "ready: startupPolicy is LeaderReady")
        return
    domain = _topology_selector(view, leader, identity.template.exclusive)
    if isinstance(domain, Wait):
        yield domain
        return
    for index in group.missing.lowest(BATCH_SIZE):
        if occupant := view.lister.get(PODS, identity.pod_name(index)):
            if identity.is_orphaned_worker(occupant) and not is_terminating(occupant):
                yield Delete(PODS, occupant, if_unchanged=True)
            else:
                yield name_conflict_wait(occupant, PODS.kind, name_of(leader))
        else:
            pod = build_pod(identity, index, leader, domain)
            yield create_pod_with_claims(
                view.obj, identity.storage, pod, identity.claim_labels(index), view.lister
            )


def _topology_selector(
    view: SetView[LeaderWorkerSet], leader: Obj, topology: str
) -> Mapping[str, str] | Wait:
    """Returns the node selector that keeps the workers in their leader's topology domain."""
    if not topology:
        return {}
    if not node_of(leader):
        return _wait_for_leader(leader, "scheduled: the group has an exclusive topology")
    node = view.lister.get(NODES, node_of(leader))
    if node is None or topology not in labels_of(node):
        message = f"{name_of(leader)} is on node {node_of(leader)}, which has no label {topology}"
        return Wait(WaitReason.NO_TOPOLOGY, message, remedy="label the node")
    return {topology: labels_of(node)[topology]}


def _wait_for_leader(leader: Obj, state: str) -> Wait:
    return Wait(WaitReason.LEADER, f"workers start once {name_of(leader)} is {state}", (name_of(leader),))
