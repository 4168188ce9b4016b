"""Burst where another controller makes the pods: they are born gated, and each gate lifts in its turn."""

from collections.abc import Iterator

from covey.api.names import BURST, REVISION_HASH
from covey.api.objects import Key, Obj, controller_of, dig, is_controlled_by, labels_of, name_of, namespace_of
from covey.api.resources import PODS, STATEFUL_SETS
from covey.controllers.common.sets.burst import min_ready_waits, start_waits, turn_to_start
from covey.controllers.common.sets.members import Member, Trait
from covey.controllers.common.sets.ordinals import ordinal_of, stem_of
from covey.controllers.common.sets.steps import BATCH, Step, amend
from covey.controllers.common.sets.sync import Rules, Scene
from covey.controllers.statefulset.rollout import turn_for_new_pods
from covey.controllers.statefulset.spec import StatefulSet
from covey.reconcile.actions import Action


def set_of(pod: Obj) -> Key | None:
    """The StatefulSet in which this pod has a turn. A pod that has none has nothing to wait for."""
    owner, name = controller_of(pod) or {}, name_of(pod)
    expected = (STATEFUL_SETS.api_version, STATEFUL_SETS.kind, stem_of(name))
    if (owner.get("apiVersion"), owner.get("kind"), owner.get("name")) != expected:
        return None
    return None if ordinal_of(name) is None else Key(namespace_of(pod), owner["name"])


def lift(pod: Obj) -> Action:
    others = [gate for gate in pod["spec"]["schedulingGates"] if gate["name"] != BURST]
    return amend(PODS, pod, {"spec": {"schedulingGates": others or None}})


def observe(scene: Scene[StatefulSet], pod: Obj) -> Member | None:
    return Member.of(pod, labels_of(pod).get(REVISION_HASH, "")) if is_controlled_by(pod, scene.obj) else None


def steer(scene: Scene[StatefulSet]) -> Iterator[Step]:
    """A gated pod is a missing one: its gate lifts when it would have been created."""
    spec, roster = scene.spec, scene.roster
    gated = roster.having(Trait.GATED) - roster.having(Trait.TERMINATING)
    if not gated:
        return
    # The set's own controller names revisions. Its pods may also be newer than our copy of the set.
    revision = dig(scene.obj, "status", "updateRevision", default="")
    census = roster.census(revision, scene.now, spec.min_ready_seconds)
    turn = turn_to_start(spec.wanted | gated, census, spec.burst, len(spec.wanted))
    admitted = turn.admitted | (turn_for_new_pods(spec, census).admitted & census.updated)
    for ordinal in (gated & admitted).lowest(BATCH):
        yield lift(roster.pod(ordinal))
    yield from spec.complaints
    yield from start_waits(spec.name, gated - admitted, turn, spec.burst)
    yield from min_ready_waits(spec.name, roster, census, scene.now, spec.min_ready_seconds)


RULES = Rules(STATEFUL_SETS, StatefulSet.read, observe, tend=lambda *_: (), steer=steer, report=lambda *_: ())
