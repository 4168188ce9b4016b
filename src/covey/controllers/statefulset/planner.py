"""Decides which of a StatefulSet's pods to create and delete, like upstream's StatefulSetControl."""

from collections.abc import Iterator, Mapping

from covey.api.objects import Obj, is_terminating, labels_of, name_of
from covey.api.resources import CONTROLLER_REVISIONS, PODS, STATEFUL_SETS
from covey.api.well_known import REVISION_HASH
from covey.controllers.common.controller_ref import is_orphan, other_owners
from covey.controllers.common.patches import guarded_patch, set_owners
from covey.controllers.common.sets.controller_revisions import history_of
from covey.controllers.common.sets.members import Member, MemberFlag, MemberStates
from covey.controllers.common.sets.ownership import adopt, belongs_to, name_conflict_wait
from covey.controllers.common.sets.pod_identity import identity_labels, pod_with_identity
from covey.controllers.common.sets.scale_down import turn_to_stop
from covey.controllers.common.sets.steps import BATCH_SIZE, Step, Wait, WaitReason, first_names, format_names
from covey.controllers.common.sets.sync import SetPlanner, SetView
from covey.controllers.common.sets.volume_claims import (
    create_pod_with_claims,
    release_retained_claims,
    sync_claims,
    sync_condemned_claims,
)
from covey.controllers.common.sets.waits import min_ready_waits, rollout_waits, start_waits
from covey.controllers.statefulset.revisions import current_revision, sync_revisions, template_of
from covey.controllers.statefulset.rollout import turn_for_new_pods, turn_to_replace
from covey.controllers.statefulset.spec import StatefulSet
from covey.controllers.statefulset.status import sync_status
from covey.reconcile.actions import Action, Delete, InOrder, RecordEvent


def member_of(view: SetView[StatefulSet], pod: Obj) -> Member | None:
    if not belongs_to(pod, view.obj, view.spec.selector):
        return None
    return Member.of(pod, labels_of(pod).get(REVISION_HASH, ""))


def sync_member(view: SetView[StatefulSet], ordinal: int, pod: Obj) -> Iterator[Step]:
    """Releases a pod that no longer matches the selector, or else repairs its labels and claims."""
    spec, labels = view.spec, labels_of(pod)
    if is_orphan(pod):
        return
    if not spec.selector.matches(labels) and not is_terminating(pod):
        yield set_owners(PODS, pod, other_owners(pod, view.obj))
        return
    if not (identity := identity_labels(name_of(pod))).items() <= labels.items():
        yield guarded_patch(PODS, pod, {"metadata": {"labels": identity}})
    if ordinal in spec.wanted:
        yield from sync_claims(view.obj, spec.storage, pod, spec.match_labels, view.lister)
    else:
        yield from sync_condemned_claims(view.obj, spec.storage, pod, view.lister)


def sync_replicas(view: SetView[StatefulSet]) -> Iterator[Step]:
    spec, members = view.spec, view.members
    yield from release_retained_claims(view.obj, spec.storage, view.lister)
    history = history_of(view.obj, spec.selector, view.lister)
    orphans = [(CONTROLLER_REVISIONS, revision) for revision in history.values() if is_orphan(revision)]
    orphans += [
        (PODS, members.pod(ordinal)) for ordinal in members.with_flag(MemberFlag.ORPHANED).lowest(BATCH_SIZE)
    ]
    if orphans:
        yield adopt(STATEFUL_SETS, view.obj, orphans)
        return
    yield from sync_revisions(view, history)
    if spec.revision in history:  # no pod is built from a template that a crash could lose
        states = members.states(spec.revision, view.now, spec.min_ready_seconds)
        yield from _start_pods(view, states, history)
        yield from _scale_down(view, states)
        yield from _rolling_update(view, states)
        yield from min_ready_waits(spec.name, members, states, view.now, spec.min_ready_seconds)


def _start_pods(
    view: SetView[StatefulSet], states: MemberStates, history: Mapping[str, Obj]
) -> Iterator[Step]:
    spec = view.spec
    turn = turn_for_new_pods(spec, states)
    for ordinal in (turn.admitted - states.present).lowest(BATCH_SIZE):
        revision = spec.revision if ordinal in spec.updatable else current_revision(view, history)
        yield _create(view, f"{spec.name}-{ordinal}", history[revision])
    for ordinal in ((turn.admitted & states.finished) - states.terminating).lowest(BATCH_SIZE):
        yield _delete(view, view.members.pod(ordinal), "it has finished")
    yield from start_waits(spec.name, spec.wanted - turn.admitted - states.present, turn, spec.burst)


def _scale_down(view: SetView[StatefulSet], states: MemberStates) -> Iterator[Step]:
    spec = view.spec
    turn = turn_to_stop(spec.wanted, states, ordered=spec.ordered)
    for ordinal in (turn.admitted - states.terminating).highest(BATCH_SIZE):
        pod = view.members.pod(ordinal)
        # The pod is deleted only after `sync_member` has set the owners of its claims.
        if not any(sync_condemned_claims(view.obj, spec.storage, pod, view.lister)):
            yield _delete(view, pod, "the set is scaling down")
    if held := states.present - spec.wanted - turn.admitted - states.terminating:
        awaited = format_names(spec.name, turn.waiting_for)
        surplus = format_names(spec.name, held)
        message = f"scaling down waits for {awaited}: under OrderedReady, {surplus} stop in turn"
        yield Wait(WaitReason.ORDER, message, first_names(spec.name, turn.waiting_for))


def _rolling_update(view: SetView[StatefulSet], states: MemberStates) -> Iterator[Step]:
    spec = view.spec
    turn = turn_to_replace(spec, states)
    for ordinal in (turn.admitted - states.terminating).highest(BATCH_SIZE):
        yield _delete(view, view.members.pod(ordinal), "its template has changed")
    yield from rollout_waits(spec.name, turn, states, spec.updatable)


def _create(view: SetView[StatefulSet], name: str, revision: Obj) -> Step:
    spec = view.spec
    if occupant := view.lister.get(PODS, name):
        return name_conflict_wait(occupant, STATEFUL_SETS.kind, spec.name)
    pod = pod_with_identity(
        name,
        template_of(revision),
        owner=view.obj,
        subdomain=spec.service_name,
        storage=spec.storage,
        labels={REVISION_HASH: name_of(revision)},
        annotations={},
    )
    start = create_pod_with_claims(view.obj, spec.storage, pod, spec.match_labels, view.lister)
    if isinstance(start, Wait):
        return start
    return InOrder([start, RecordEvent(view.obj, "SuccessfulCreate", f"Created pod {name}")])


def _delete(view: SetView[StatefulSet], pod: Obj, cause: str) -> Action:
    event = RecordEvent(view.obj, "SuccessfulDelete", f"Deleted pod {name_of(pod)}: {cause}")
    return InOrder([Delete(PODS, pod), event])


PLANNER = SetPlanner(STATEFUL_SETS, StatefulSet.read, member_of, sync_member, sync_replicas, sync_status)
