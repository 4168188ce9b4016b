"""Decides which of a LeaderWorkerSet's groups to create and delete, by creating and deleting leaders.

The set owns its leader pods and its shared Service. A leader owns its workers and its group's Service.
"""

from collections.abc import Iterator, Mapping
from functools import reduce
from itertools import chain
from operator import sub

from covey.api.objects import Obj, is_controlled_by, is_terminating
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
from covey.controllers.common.sets.volume_claims import create_pod_with_claims, release_retained_claims
from covey.controllers.common.sets.waits import rollout_waits, start_waits
from covey.controllers.leaderworkerset.group import Group
from covey.controllers.leaderworkerset.group_identity import GroupIdentity, identity_of
from covey.controllers.leaderworkerset.pods import build_pod
from covey.controllers.leaderworkerset.revisions import (
    is_rolling_out,
    revisions_of,
    rollout_position,
    store_rollout_position,
    sync_revisions,
)
from covey.controllers.leaderworkerset.rollout import Rollout, plan_rollout
from covey.controllers.leaderworkerset.services import (
    group_selector,
    is_orphaned_service,
    shared_selector,
    sync_service,
)
from covey.controllers.leaderworkerset.spec import LeaderWorkerSet
from covey.controllers.leaderworkerset.status import sync_status
from covey.controllers.leaderworkerset.sync_group import stop_group, sync_condemned_group_claims, sync_member
from covey.controllers.leaderworkerset.template import Template
from covey.reconcile.actions import Action, Concurrently, Delete, InOrder, RecordEvent


def member_of(view: SetView[LeaderWorkerSet], leader: Obj) -> Member | None:
    if not belongs_to(leader, view.obj, view.spec.leaders):
        return None
    return Group.led_by(leader, view.lister).as_member(view.spec.restart)


def sync_replicas(view: SetView[LeaderWorkerSet]) -> Iterator[Step]:
    spec = view.spec
    yield from spec.errors
    yield from release_retained_claims(view.obj, spec.storage, view.lister)
    if not spec.valid:
        return
    history = revisions_of(view)
    if orphans := list(_orphans(view, history)):
        yield adopt(LEADER_WORKER_SETS, view.obj, orphans)
        return
    states = view.members.states(spec.revision, view.now)
    yield from sync_revisions(view, states, history)
    yield from _sync_shared_service(view, states, history)
    in_progress = is_rolling_out(view, history)
    # No group is built from a template, or stopped for a rollout, that a crash could lose.
    if spec.revision in history and (in_progress or not states.outdated):
        rollout = plan_rollout(spec, states, in_progress=in_progress)
        yield from _start_groups(view, states, rollout, history)
        yield from _stop_groups(view, rollout.remove - states.terminating, next_size=0)
        yield from _stop_groups(view, rollout.replace.admitted - states.terminating, spec.template.size)
        remedy = "raise maxUnavailable, but only if ready groups can be spared, since they may go first"
        yield from rollout_waits(spec.name, rollout.replace, states, rollout.updatable, remedy)


def _orphans(view: SetView[LeaderWorkerSet], history: Mapping[str, Obj]) -> Iterator[tuple[Resource, Obj]]:
    """Yields what `kubectl delete --cascade=orphan` left of an earlier set of this name."""
    yield from ((CONTROLLER_REVISIONS, revision) for revision in history.values() if is_orphan(revision))
    yield from (
        (PODS, view.members.pod(i)) for i in view.members.with_flag(MemberFlag.ORPHANED).lowest(BATCH_SIZE)
    )
    service = view.lister.get(SERVICES, view.spec.name)
    if service and is_orphaned_service(service, shared_selector(view.spec.name)):
        yield SERVICES, service


def _sync_shared_service(
    view: SetView[LeaderWorkerSet], states: MemberStates, history: Mapping[str, Obj]
) -> Iterator[Step]:
    """Keeps the Service once it is made, and makes it for any revision that needs it, even a deleted one."""
    service = view.lister.get(SERVICES, view.spec.name)
    unknown = reduce(sub, map(view.members.built_from, history), states.outdated)
    subdomains = (view.members.pod(index)["spec"].get("subdomain") for index in unknown.lowest(BATCH_SIZE))
    templates = (view.spec.template, *(Template.read(revision["data"]) for revision in history.values()))
    needed = any(template.needs_shared_service for template in templates) or view.spec.name in subdomains
    if needed or (service and is_controlled_by(service, view.obj)):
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
        yield from _start_leader(view, identity_of(view, index, revision, template))
    yield from start_waits(spec.name, held, turn, spec.burst)


def _start_leader(view: SetView[LeaderWorkerSet], group: GroupIdentity) -> Iterator[Step]:
    """Creates the leader once the previous group's pods and Service are gone, so the two never overlap."""
    name, lister = group.pod_name(0), view.lister
    if occupant := lister.get(PODS, name):
        yield name_conflict_wait(occupant, LEADER_WORKER_SETS.kind, group.set_name)
        return
    workers, service = lister.list_by_parent(PODS, name), lister.get(SERVICES, name)
    orphans = [pod for pod in workers if group.is_orphaned_worker(pod)]
    owned = (obj for obj in (*workers, service) if obj and has_controller_named(obj, PODS.kind, name))
    if running := [pod for pod in orphans if not is_terminating(pod)]:
        yield Concurrently([Delete(PODS, pod, if_unchanged=True) for pod in running[:BATCH_SIZE]])
    elif leftover := next(chain(orphans, owned), None):
        yield deletion_wait(leftover)
    elif service and is_orphaned_service(service, group_selector(group.set_name, group.index)):
        yield Delete(SERVICES, service, if_unchanged=True)
    else:
        pod = build_pod(group, 0, view.obj, {})
        yield create_pod_with_claims(view.obj, group.storage, pod, group.claim_labels(0), lister)


def _stop_groups(view: SetView[LeaderWorkerSet], indexes: Ordinals, next_size: int) -> Iterator[Action]:
    """Stops the highest groups, up to a batch of pods. The retention policy is first applied to their pods
    from `next_size` up."""
    pods = 0
    for index in sorted(indexes.highest(BATCH_SIZE), reverse=True):
        group = Group.led_by(view.members.pod(index), view.lister)
        event = _stop_event(view, index, replaced=next_size > 0)
        claims = sync_condemned_group_claims(view, index, group, next_size)
        yield InOrder([*claims, *stop_group(group), event])
        if (pods := pods + len(group.pods)) >= BATCH_SIZE:
            return


def _stop_event(view: SetView[LeaderWorkerSet], index: int, *, replaced: bool) -> Action:
    spec = view.spec
    if replaced:
        return RecordEvent(view.obj, "GroupsUpdating", f"Updating replica {index}")
    is_surge = index < spec.replicas + spec.max_surge and is_rolling_out(view, revisions_of(view))
    what = "deleting surge replica" if is_surge else "Removing group"
    return RecordEvent(view.obj, "GroupsProgressing", f"{what} {spec.name}-{index}")


PLANNER = SetPlanner(
    LEADER_WORKER_SETS, LeaderWorkerSet.read, member_of, sync_member, sync_replicas, sync_status
)
