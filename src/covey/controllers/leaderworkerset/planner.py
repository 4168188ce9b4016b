"""Decides which of a LeaderWorkerSet's groups to create and delete, by creating and deleting leaders.

The set owns its leader pods and its shared Service. A leader owns its workers and its group's Service.
"""

from collections.abc import Iterator, Mapping

from covey.api.objects import Obj, controller_of, dig, is_terminating, name_of
from covey.api.resources import CONTROLLER_REVISIONS, LEADER_WORKER_SETS, PODS, SERVICES, Resource
from covey.controllers.common.controller_ref import is_orphan
from covey.controllers.common.sets.burst import turn_to_start
from covey.controllers.common.sets.members import Member, MemberFlag, MemberStates
from covey.controllers.common.sets.ordinals import Ordinals
from covey.controllers.common.sets.ownership import (
    adopt,
    belongs_to,
    deletion_wait,
    has_controller_named,
    name_conflict_wait,
)
from covey.controllers.common.sets.steps import BATCH_SIZE, Step
from covey.controllers.common.sets.sync import SetPlanner, SetView
from covey.controllers.common.sets.volume_claims import create_pod_with_claims
from covey.controllers.common.sets.waits import rollout_waits, start_waits
from covey.controllers.leaderworkerset.group import Group
from covey.controllers.leaderworkerset.group_identity import GroupIdentity, identity_of
from covey.controllers.leaderworkerset.pods import build_pod
from covey.controllers.leaderworkerset.revisions import (
    revisions_of,
    rollout_position,
    store_rollout_position,
    sync_revisions,
)
from covey.controllers.leaderworkerset.rollout import Rollout, plan_rollout
from covey.controllers.leaderworkerset.services import shared_selector, sync_service
from covey.controllers.leaderworkerset.spec import LeaderWorkerSet
from covey.controllers.leaderworkerset.status import sync_status
from covey.controllers.leaderworkerset.sync_group import sync_condemned_group_claims, sync_member
from covey.controllers.leaderworkerset.template import Template
from covey.reconcile.actions import Action, Delete, InOrder, RecordEvent


def member_of(view: SetView[LeaderWorkerSet], leader: Obj) -> Member | None:
    if not belongs_to(leader, view.obj, view.spec.leaders):
        return None
    return Group.led_by(leader, view.lister).as_member(view.spec.restart)


def sync_replicas(view: SetView[LeaderWorkerSet]) -> Iterator[Step]:
    spec = view.spec
    yield from spec.errors
    if not spec.valid:
        return
    history = revisions_of(view)
    if orphans := list(_orphans(view, history)):
        yield adopt(LEADER_WORKER_SETS, view.obj, orphans)
        return
    states = view.members.states(spec.revision, view.now)
    yield from sync_revisions(view, states, history)
    yield from _sync_shared_service(view, history)
    if spec.revision in history:  # no group is built from a template that a crash could lose
        rollout = plan_rollout(spec, states, in_progress=len(history) > 1)
        yield from _start_groups(view, states, rollout, history)
        for index in (rollout.remove - states.terminating).highest(BATCH_SIZE):
            yield _stop_group(view, index, next_size=0)
        for index in (rollout.replace.admitted - states.terminating).highest(BATCH_SIZE):
            yield _stop_group(view, index, next_size=spec.template.size)
        yield from rollout_waits(
            spec.name, rollout.replace, states, rollout.updatable, "raise maxUnavailable"
        )


def _orphans(view: SetView[LeaderWorkerSet], history: Mapping[str, Obj]) -> Iterator[tuple[Resource, Obj]]:
    """Yields what `kubectl delete --cascade=orphan` left of an earlier set of this name."""
    yield from ((CONTROLLER_REVISIONS, revision) for revision in history.values() if is_orphan(revision))
    yield from (
        (PODS, view.members.pod(i)) for i in view.members.with_flag(MemberFlag.ORPHANED).lowest(BATCH_SIZE)
    )
    service = view.lister.get(SERVICES, view.spec.name)
    is_like_ours = dig(service, "spec", "selector") == shared_selector(view.spec.name)
    if service and is_like_ours and not controller_of(service) and not is_terminating(service):
        yield SERVICES, service


def _sync_shared_service(view: SetView[LeaderWorkerSet], history: Mapping[str, Obj]) -> Iterator[Step]:
    templates = (view.spec.template, *(Template.read(revision["data"]) for revision in history.values()))
    if any(template.needs_shared_service for template in templates):
        yield from sync_service(view.obj, shared_selector(view.spec.name), view.lister)


def _start_groups(
    view: SetView[LeaderWorkerSet], states: MemberStates, rollout: Rollout, history: Mapping[str, Obj]
) -> Iterator[Step]:
    """Starts missing groups by the burst rule.

    Surge groups are exempt from it, and groups that await replacement are not counted.

    A group that restarts before the rollout has reached it keeps the old revision, so that a bad template
    cannot spread. The rollout's position is stored first, so that no updated group falls back.
    """
    spec = view.spec
    turn = turn_to_start(spec.desired, states, spec.burst, spec.replicas, states.outdated & rollout.updatable)
    held = spec.desired - turn.admitted - states.present
    reached = rollout_position(history[spec.revision])
    if unrecorded := Ordinals.span(rollout.position, reached):
        yield store_rollout_position(history[spec.revision], rollout.position)
    for index in (rollout.wanted - states.present - held - unrecorded).lowest(BATCH_SIZE):
        revision = spec.revision if index >= max(reached, spec.partition) else next(iter(history))
        template = Template.read(history[revision]["data"])
        yield _start_leader(view, identity_of(view, index, revision, template))
    yield from start_waits(spec.name, held, turn, spec.burst)


def _start_leader(view: SetView[LeaderWorkerSet], group: GroupIdentity) -> Step:
    """Creates the leader once the previous group's pods and Service are gone, so the two never overlap."""
    name, lister = group.pod_name(0), view.lister
    if occupant := lister.get(PODS, name):
        return name_conflict_wait(occupant, LEADER_WORKER_SETS.kind, group.set_name)
    for dependent in (*lister.list_by_parent(PODS, name), lister.get(SERVICES, name)):
        if dependent and has_controller_named(dependent, PODS.kind, name):
            return deletion_wait(dependent)
    return create_pod_with_claims(
        view.obj, group.storage, build_pod(group, 0, view.obj, {}), group.claim_labels(0), lister
    )


def _stop_group(view: SetView[LeaderWorkerSet], index: int, next_size: int) -> Action:
    """Applies the retention policy to the pods from `next_size` up, and then deletes the leader."""
    group = Group.led_by(view.members.pod(index), view.lister)
    reason, verb = ("GroupsUpdating", "Updating") if next_size else ("GroupsProgressing", "Removing")
    event = RecordEvent(view.obj, reason, f"{verb} group {name_of(group.leader)}")
    return InOrder(
        [*sync_condemned_group_claims(view, index, group, next_size), Delete(PODS, group.leader), event]
    )


PLANNER = SetPlanner(
    LEADER_WORKER_SETS, LeaderWorkerSet.read, member_of, sync_member, sync_replicas, sync_status
)
