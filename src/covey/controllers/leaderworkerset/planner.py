"""Which of a LeaderWorkerSet's groups start and stop. A group starts and stops with its leader."""

from collections.abc import Iterator, Mapping

from covey.api.objects import Obj, controller_of, dig, is_terminating, name_of
from covey.api.resources import LEADER_WORKER_SETS, PODS, REVISIONS, SERVICES, Resource
from covey.controllers.common.sets.burst import rollout_waits, start_waits, turn_to_start
from covey.controllers.common.sets.members import Census, Member, Trait, is_orphan
from covey.controllers.common.sets.ordinals import Ordinals
from covey.controllers.common.sets.ownership import (
    adopt,
    belongs_to,
    is_owned_by_namesake,
    leftover,
    name_taken,
)
from covey.controllers.common.sets.steps import BATCH, Step
from covey.controllers.common.sets.sync import Rules, Scene
from covey.controllers.common.sets.volume_claims import start_pod
from covey.controllers.leaderworkerset.group import Group
from covey.controllers.leaderworkerset.group_identity import Blueprint, blueprint_of
from covey.controllers.leaderworkerset.pods import build_pod
from covey.controllers.leaderworkerset.revisions import keep_history, mark_reached, reached_by, revisions_of
from covey.controllers.leaderworkerset.rollout import Rollout, plan_rollout
from covey.controllers.leaderworkerset.services import keep_service, shared_selector
from covey.controllers.leaderworkerset.spec import LeaderWorkerSet
from covey.controllers.leaderworkerset.status import report
from covey.controllers.leaderworkerset.sync_group import retire, tend
from covey.controllers.leaderworkerset.template import Template
from covey.reconcile.actions import Action, Delete, InOrder, Record


def observe(scene: Scene[LeaderWorkerSet], leader: Obj) -> Member | None:
    if not belongs_to(leader, scene.obj, scene.spec.leaders):
        return None
    return Group.led_by(leader, scene.around).as_member(scene.spec.restart)


def steer(scene: Scene[LeaderWorkerSet]) -> Iterator[Step]:
    spec = scene.spec
    yield from spec.complaints
    if not spec.valid:
        return
    history = revisions_of(scene)
    if orphans := list(_orphans(scene, history)):
        yield adopt(LEADER_WORKER_SETS, scene.obj, orphans)
        return
    census = scene.roster.census(spec.revision, scene.now)
    yield from keep_history(scene, census, history)
    yield from _keep_shared_service(scene, history)
    if spec.revision in history:  # no group is built from a template that a crash could lose
        rollout = plan_rollout(spec, census, under_way=len(history) > 1)
        yield from _start(scene, census, rollout, history)
        for index in (rollout.remove - census.terminating).highest(BATCH):
            yield _stop(scene, index, size_to_come=0)
        for index in (rollout.replace.admitted - census.terminating).highest(BATCH):
            yield _stop(scene, index, size_to_come=spec.template.size)
        yield from rollout_waits(
            spec.name, rollout.replace, census, rollout.updatable, "raise maxUnavailable"
        )


def _orphans(scene: Scene[LeaderWorkerSet], history: Mapping[str, Obj]) -> Iterator[tuple[Resource, Obj]]:
    """What `kubectl delete --cascade=orphan` left of an earlier set of this name."""
    yield from ((REVISIONS, revision) for revision in history.values() if is_orphan(revision))
    yield from ((PODS, scene.roster.pod(i)) for i in scene.roster.having(Trait.ORPHANED).lowest(BATCH))
    service = scene.around.get(SERVICES, scene.spec.name)
    is_like_ours = dig(service, "spec", "selector") == shared_selector(scene.spec.name)
    if service and is_like_ours and not controller_of(service) and not is_terminating(service):
        yield SERVICES, service


def _keep_shared_service(scene: Scene[LeaderWorkerSet], history: Mapping[str, Obj]) -> Iterator[Step]:
    templates = (scene.spec.template, *(Template.read(revision["data"]) for revision in history.values()))
    if any(template.needs_shared_service for template in templates):
        yield from keep_service(scene.obj, shared_selector(scene.spec.name), scene.around)


def _start(
    scene: Scene[LeaderWorkerSet], census: Census, rollout: Rollout, history: Mapping[str, Obj]
) -> Iterator[Step]:
    """By the burst rule, from which surge groups are exempt. Groups that await replacement are excused.

    A group that restarts before the rollout has reached it keeps the old revision, so that a bad template
    cannot spread. How far the rollout has come is stored first, so that no updated group falls back.
    """
    spec = scene.spec
    turn = turn_to_start(spec.desired, census, spec.burst, spec.replicas, census.outdated & rollout.updatable)
    held = spec.desired - turn.admitted - census.present
    reached = reached_by(history[spec.revision])
    if unrecorded := Ordinals.span(rollout.reaches, reached):
        yield mark_reached(history[spec.revision], rollout.reaches)
    for index in (rollout.wanted - census.present - held - unrecorded).lowest(BATCH):
        revision = spec.revision if index >= max(reached, spec.partition) else next(iter(history))
        template = Template.read(history[revision]["data"])
        yield _start_leader(scene, blueprint_of(scene, index, revision, template))
    yield from start_waits(spec.name, held, turn, spec.burst)


def _start_leader(scene: Scene[LeaderWorkerSet], group: Blueprint) -> Step:
    """Only once nothing is left of the group's last life, so that old and new never meet."""
    name, around = group.pod_name(0), scene.around
    if holder := around.get(PODS, name):
        return name_taken(holder, LEADER_WORKER_SETS.kind, group.set_name)
    for remnant in (*around.named_after(PODS, name), around.get(SERVICES, name)):
        if remnant and is_owned_by_namesake(remnant, PODS.kind, name):
            return leftover(remnant)
    return start_pod(
        scene.obj, group.storage, build_pod(group, 0, scene.obj, {}), group.claim_labels(0), around
    )


def _stop(scene: Scene[LeaderWorkerSet], index: int, size_to_come: int) -> Action:
    """Delete the leader, once the claims of the pods that will not be back are retired."""
    group = Group.led_by(scene.roster.pod(index), scene.around)
    reason, verb = ("GroupsUpdating", "Updating") if size_to_come else ("GroupsProgressing", "Removing")
    event = Record(scene.obj, reason, f"{verb} group {name_of(group.leader)}")
    return InOrder([*retire(scene, index, group, size_to_come), Delete(PODS, group.leader), event])


RULES = Rules(LEADER_WORKER_SETS, LeaderWorkerSet.read, observe, tend, steer, report)
