"""What a StatefulSet does next."""

from collections.abc import Iterator, Mapping

from covey.api.names import REVISION_HASH
from covey.api.objects import Obj, is_terminating, labels_of, name_of
from covey.api.resources import PODS, REVISIONS, STATEFUL_SETS
from covey.controllers.common.sets.burst import min_ready_waits, rollout_waits, start_waits, turn_to_stop
from covey.controllers.common.sets.controller_revisions import history_of
from covey.controllers.common.sets.members import Census, Member, Trait, is_orphan
from covey.controllers.common.sets.ownership import adopt, belongs_to, name_taken, other_owners, set_owners
from covey.controllers.common.sets.pod_identity import identity_labels, named_pod
from covey.controllers.common.sets.steps import BATCH, Reason, Step, Wait, amend, listed, names
from covey.controllers.common.sets.sync import Rules, Scene
from covey.controllers.common.sets.volume_claims import keep_claims, retire_claims, start_pod
from covey.controllers.statefulset.revisions import current_revision, keep_history, template_of
from covey.controllers.statefulset.rollout import turn_for_new_pods, turn_to_replace
from covey.controllers.statefulset.spec import StatefulSet
from covey.controllers.statefulset.status import report
from covey.reconcile.actions import Action, Delete, InOrder, Record


def observe(scene: Scene[StatefulSet], pod: Obj) -> Member | None:
    if not belongs_to(pod, scene.obj, scene.spec.selector):
        return None
    return Member.of(pod, labels_of(pod).get(REVISION_HASH, ""))


def tend(scene: Scene[StatefulSet], ordinal: int, pod: Obj) -> Iterator[Step]:
    """Let go of a pod that has left the selector. Keep the labels and claims of the others."""
    spec, labels = scene.spec, labels_of(pod)
    if is_orphan(pod):
        return
    if not spec.selector.matches(labels) and not is_terminating(pod):
        yield set_owners(PODS, pod, other_owners(pod, scene.obj))
        return
    if not (identity := identity_labels(name_of(pod))).items() <= labels.items():
        yield amend(PODS, pod, {"metadata": {"labels": identity}})
    if ordinal in spec.wanted:
        yield from keep_claims(scene.obj, spec.storage, pod, spec.match_labels, scene.around)
    else:
        yield from retire_claims(scene.obj, spec.storage, pod, scene.around)


def steer(scene: Scene[StatefulSet]) -> Iterator[Step]:
    spec, roster = scene.spec, scene.roster
    history = history_of(scene.obj, spec.selector, scene.around)
    orphans = [(REVISIONS, revision) for revision in history.values() if is_orphan(revision)]
    orphans += [(PODS, roster.pod(ordinal)) for ordinal in roster.having(Trait.ORPHANED).lowest(BATCH)]
    if orphans:
        yield adopt(STATEFUL_SETS, scene.obj, orphans)
        return
    yield from keep_history(scene, history)
    if spec.revision in history:  # no pod is built from a template that a crash could lose
        census = roster.census(spec.revision, scene.now, spec.min_ready_seconds)
        yield from _start(scene, census, history)
        yield from _scale_down(scene, census)
        yield from _roll(scene, census)
        yield from min_ready_waits(spec.name, roster, census, scene.now, spec.min_ready_seconds)


def _start(scene: Scene[StatefulSet], census: Census, history: Mapping[str, Obj]) -> Iterator[Step]:
    spec = scene.spec
    turn = turn_for_new_pods(spec, census)
    for ordinal in (turn.admitted - census.present).lowest(BATCH):
        revision = spec.revision if ordinal in spec.updatable else current_revision(scene, history)
        yield _create(scene, f"{spec.name}-{ordinal}", history[revision])
    for ordinal in (turn.admitted & census.finished) - census.terminating:
        yield _delete(scene, scene.roster.pod(ordinal), "it has finished")
    yield from start_waits(spec.name, spec.wanted - turn.admitted - census.present, turn, spec.burst)


def _scale_down(scene: Scene[StatefulSet], census: Census) -> Iterator[Step]:
    spec = scene.spec
    turn = turn_to_stop(spec.wanted, census, ordered=spec.ordered)
    for ordinal in (turn.admitted - census.terminating).highest(BATCH):
        pod = scene.roster.pod(ordinal)
        if not any(retire_claims(scene.obj, spec.storage, pod, scene.around)):  # else `tend` goes first
            yield _delete(scene, pod, "the set is scaling down")
    if held := census.present - spec.wanted - turn.admitted - census.terminating:
        awaited = listed(spec.name, turn.waiting_for)
        message = (
            f"scaling down waits for {awaited}: under OrderedReady, {listed(spec.name, held)} stop in turn"
        )
        yield Wait(Reason.ORDER, message, names(spec.name, turn.waiting_for))


def _roll(scene: Scene[StatefulSet], census: Census) -> Iterator[Step]:
    spec = scene.spec
    turn = turn_to_replace(spec, census)
    for ordinal in (turn.admitted - census.terminating).highest(BATCH):
        yield _delete(scene, scene.roster.pod(ordinal), "its template has changed")
    yield from rollout_waits(spec.name, turn, census, spec.updatable)


def _create(scene: Scene[StatefulSet], name: str, revision: Obj) -> Step:
    spec = scene.spec
    if holder := scene.around.get(PODS, name):
        return name_taken(holder, STATEFUL_SETS.kind, spec.name)
    pod = named_pod(
        name,
        template_of(revision),
        owner=scene.obj,
        subdomain=spec.service_name,
        storage=spec.storage,
        labels={REVISION_HASH: name_of(revision)},
        annotations={},
    )
    start = start_pod(scene.obj, spec.storage, pod, spec.match_labels, scene.around)
    if isinstance(start, Wait):
        return start
    return InOrder([start, Record(scene.obj, "SuccessfulCreate", f"Created pod {name}")])


def _delete(scene: Scene[StatefulSet], pod: Obj, because: str) -> Action:
    event = Record(scene.obj, "SuccessfulDelete", f"Deleted pod {name_of(pod)}: {because}")
    return InOrder([Delete(PODS, pod), event])


RULES = Rules(STATEFUL_SETS, StatefulSet.read, observe, tend, steer, report)
