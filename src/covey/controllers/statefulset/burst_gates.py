"""Applies the burst rule where Kubernetes' own StatefulSet controller creates the pods.

Each pod is created with a scheduling gate, which is removed when the rule lets the pod start.
"""

from collections.abc import Iterator

from covey.api.objects import Key, Obj, controller_of, dig, is_controlled_by, labels_of, name_of, namespace_of
from covey.api.resources import PODS, STATEFUL_SETS
from covey.api.well_known import BURST, REVISION_HASH
from covey.controllers.common.patches import guarded_patch
from covey.controllers.common.sets.burst import turn_to_start
from covey.controllers.common.sets.members import Member, MemberFlag
from covey.controllers.common.sets.ordinals import ordinal_of, parent_name_of
from covey.controllers.common.sets.steps import BATCH_SIZE, Step
from covey.controllers.common.sets.sync import SetPlanner, SetView
from covey.controllers.common.sets.waits import min_ready_waits, start_waits
from covey.controllers.statefulset.rollout import turn_for_new_pods
from covey.controllers.statefulset.spec import StatefulSet
from covey.reconcile.actions import Action


def set_of(pod: Obj) -> Key | None:
    """Returns the key of the StatefulSet that the pod is a member of, if there is one."""
    owner, name = controller_of(pod) or {}, name_of(pod)
    expected = (STATEFUL_SETS.api_version, STATEFUL_SETS.kind, parent_name_of(name))
    if (owner.get("apiVersion"), owner.get("kind"), owner.get("name")) != expected:
        return None
    return None if ordinal_of(name) is None else Key(namespace_of(pod), owner["name"])


def remove_gate(pod: Obj) -> Action:
    others = [gate for gate in pod["spec"]["schedulingGates"] if gate["name"] != BURST]
    return guarded_patch(PODS, pod, {"spec": {"schedulingGates": others or None}})


def member_of(view: SetView[StatefulSet], pod: Obj) -> Member | None:
    return Member.of(pod, labels_of(pod).get(REVISION_HASH, "")) if is_controlled_by(pod, view.obj) else None


def sync_replicas(view: SetView[StatefulSet]) -> Iterator[Step]:
    """Treats a gated pod as a missing one, and removes its gate when it would have been created."""
    spec, members = view.spec, view.members
    gated = members.with_flag(MemberFlag.GATED) - members.with_flag(MemberFlag.TERMINATING)
    if not gated:
        return
    # The set's own controller names revisions. Its pods may also be newer than our copy of the set.
    revision = dig(view.obj, "status", "updateRevision", default="")
    states = members.states(revision, view.now, spec.min_ready_seconds)
    turn = turn_to_start(spec.wanted | gated, states, spec.burst, len(spec.wanted))
    admitted = turn.admitted | (turn_for_new_pods(spec, states).admitted & states.updated)
    for ordinal in (gated & admitted).lowest(BATCH_SIZE):
        yield remove_gate(members.pod(ordinal))
    yield from spec.errors
    yield from start_waits(spec.name, gated - admitted, turn, spec.burst)
    yield from min_ready_waits(spec.name, members, states, view.now, spec.min_ready_seconds)


PLANNER = SetPlanner(
    STATEFUL_SETS,
    StatefulSet.read,
    member_of,
    sync_member=lambda *_: (),
    sync_replicas=sync_replicas,
    sync_status=lambda *_: (),
)
