"""What one group needs: its Service, its workers, their claims, and a restart when one of them fails."""

from collections.abc import Iterator, Mapping

from covey.api import lws_keys
from covey.api.objects import Obj, is_terminating, labels_of, name_of, parse_time
from covey.api.pods import is_finished, is_ready, node_of
from covey.api.resources import NODES, PODS
from covey.controllers.common.sets.members import is_orphan
from covey.controllers.common.sets.ownership import name_taken
from covey.controllers.common.sets.steps import BATCH, Reason, Step, Wait, amend
from covey.controllers.common.sets.sync import Scene
from covey.controllers.common.sets.volume_claims import keep_claims, retire_claims, start_pod
from covey.controllers.leaderworkerset.group import Group
from covey.controllers.leaderworkerset.group_identity import Blueprint, blueprint_of, template_at
from covey.controllers.leaderworkerset.pods import build_pod
from covey.controllers.leaderworkerset.revisions import revisions_of
from covey.controllers.leaderworkerset.services import group_selector, keep_service
from covey.controllers.leaderworkerset.spec import LeaderWorkerSet
from covey.reconcile.actions import Action, Delete, InOrder, Record

#: A group that crashes at once would otherwise be recreated many times a second.
SHORTEST_LIFE = 3


def tend(scene: Scene[LeaderWorkerSet], index: int, leader: Obj) -> Iterator[Step]:
    if is_orphan(leader) or not scene.spec.valid:
        return
    group = Group.led_by(leader, scene.around)
    template = template_at(scene, group.revision)
    if template and template.needs_group_service and not is_terminating(leader):
        yield from keep_service(leader, group_selector(scene.spec.name, index), scene.around)
    if is_terminating(leader):
        if _is_scaled_away(scene, index):  # perhaps while it was stopping for another reason
            yield from retire(scene, index, group, size_to_come=0)
        # The garbage collector would start only once the leader has gone.
        yield from (Delete(PODS, worker) for worker in group.workers if not is_terminating(worker))
    elif restart := _restart(scene, group):
        yield restart
    elif template:
        yield from _complete(scene, group, blueprint_of(scene, index, group.revision, template))
    elif group.missing:
        yield _recreate(scene, group, "it lacks a worker, and its revision is gone")


def retire(scene: Scene[LeaderWorkerSet], index: int, group: Group, size_to_come: int) -> Iterator[Action]:
    """Retire the claims of the group's pods that will not be back."""
    if template := template_at(scene, group.revision):
        storage = blueprint_of(scene, index, group.revision, template).storage
        for worker_index, pod in group.pods.items():
            if worker_index >= size_to_come:
                yield from retire_claims(scene.obj, storage, pod, scene.around)


def _is_scaled_away(scene: Scene[LeaderWorkerSet], index: int) -> bool:
    """During a rollout, a group just past `replicas` may be a surge group that restarts."""
    surge = scene.spec.max_surge if revisions_of(scene).keys() - {scene.spec.revision} else 0
    return index >= scene.spec.replicas + surge


def _restart(scene: Scene[LeaderWorkerSet], group: Group) -> Step | None:
    """Deleting the leader, by UID, restarts the group, however many of its pods have failed."""
    if not group.restarts_whole(scene.spec.restart):
        return _recreate(scene, group, "its leader has finished") if is_finished(group.leader) else None
    if loss := next(group.losses(), None):
        return _recreate(scene, group, loss)
    if crash := next(group.crashes(), None):
        due = parse_time(group.leader["metadata"]["creationTimestamp"]) + SHORTEST_LIFE
        if scene.now < due <= scene.now + SHORTEST_LIFE:  # unless the server's clock is ahead of ours
            message = f"group {name_of(group.leader)} is about to be recreated: {crash}"
            return Wait(Reason.RESTART_DELAY, message, (name_of(group.leader),), until=due)
        return _recreate(scene, group, crash)
    return None


def _recreate(scene: Scene[LeaderWorkerSet], group: Group, because: str) -> Action:
    event = Record(scene.obj, "RecreateGroup", f"Recreating group {name_of(group.leader)}: {because}")
    return InOrder([Delete(PODS, group.leader), event])


def _complete(scene: Scene[LeaderWorkerSet], group: Group, blueprint: Blueprint) -> Iterator[Step]:
    spec, around = scene.spec, scene.around
    if blueprint.storage.templates and blueprint.index in spec.desired:
        for index, pod in group.pods.items():
            if index < spec.template.size:  # the others' claims are for the rollout to retire
                yield from keep_claims(
                    scene.obj, blueprint.storage, pod, blueprint.claim_labels(index), around
                )
    yield from (Delete(PODS, pod) for pod in group.workers if is_finished(pod) and not is_terminating(pod))
    if group.missing:
        yield from _start_workers(scene, group, blueprint)
    elif group.workers and not group.was_assembled and group.restarts_whole(spec.restart):
        mark = {"metadata": {"annotations": {lws_keys.ASSEMBLED: "true"}}}
        yield amend(PODS, group.leader, mark, if_unchanged=False)


def _start_workers(scene: Scene[LeaderWorkerSet], group: Group, blueprint: Blueprint) -> Iterator[Step]:
    leader = group.leader
    if scene.spec.workers_wait_for_leader and not is_ready(leader):
        yield _wait_for_leader(leader, "ready: startupPolicy is LeaderReady")
        return
    domain = _domain(scene, leader, blueprint.template.exclusive)
    if isinstance(domain, Wait):
        yield domain
        return
    for index in group.missing.lowest(BATCH):
        if holder := scene.around.get(PODS, blueprint.pod_name(index)):
            yield name_taken(holder, PODS.kind, name_of(leader))
        else:
            pod = build_pod(blueprint, index, leader, domain)
            yield start_pod(scene.obj, blueprint.storage, pod, blueprint.claim_labels(index), scene.around)


def _domain(scene: Scene[LeaderWorkerSet], leader: Obj, topology: str) -> Mapping[str, str] | Wait:
    """The node selector that keeps workers in the domain that their leader has taken."""
    if not topology:
        return {}
    if not node_of(leader):
        return _wait_for_leader(leader, "scheduled: the group has an exclusive topology")
    node = scene.around.get(NODES, node_of(leader))
    if node is None or topology not in labels_of(node):
        message = f"{name_of(leader)} is on node {node_of(leader)}, which has no label {topology}"
        return Wait(Reason.NO_TOPOLOGY, message, remedy="label the node, or delete the pod")
    return {topology: labels_of(node)[topology]}


def _wait_for_leader(leader: Obj, state: str) -> Wait:
    return Wait(Reason.LEADER, f"workers start once {name_of(leader)} is {state}", (name_of(leader),))
