"""A LeaderWorkerSet's revisions. There is more than one only while a rollout is under way."""

from collections.abc import Iterator, Mapping

from covey.api import lws_labels
from covey.api.objects import Obj, annotations_of, dig, labels_of
from covey.api.quantities import parse_count
from covey.api.resources import CONTROLLER_REVISIONS
from covey.api.selectors import Selector
from covey.api.well_known import LWS_NAME
from covey.controllers.common.patches import guarded_patch
from covey.controllers.common.sets.controller_revisions import history_of, next_number, store_revision
from covey.controllers.common.sets.members import MemberStates
from covey.controllers.common.sets.steps import Step, Wait
from covey.controllers.common.sets.sync import SetView
from covey.controllers.leaderworkerset.spec import LeaderWorkerSet
from covey.controllers.leaderworkerset.template import revision_data
from covey.reconcile.actions import Action, Delete, InOrder, RecordEvent


def revisions_of(view: SetView[LeaderWorkerSet]) -> dict[str, Obj]:
    """Returns the revisions by hash, oldest first. The oldest is that of the last finished rollout.

    The hash is read from the name, which cannot be edited. An orphan that holds no group's template, such as
    a revision of the StatefulSet that upstream's controller makes, is not the set's.
    """
    history = history_of(view.obj, Selector.from_map({LWS_NAME: view.spec.name}), view.lister)
    return {
        name.rpartition("-")[2]: revision
        for name, revision in history.items()
        if dig(revision, "data", "spec", "leaderWorkerTemplate")
    }


def is_rolling_out(view: SetView[LeaderWorkerSet], history: Mapping[str, Obj]) -> bool:
    """A rollout lasts until no group is outdated and all are ready. An older revision marks that time or,
    if someone has deleted it, an annotation on the latest does."""
    return any(
        key != view.spec.revision or lws_labels.ROLLING_OUT in annotations_of(revision)
        for key, revision in history.items()
    )


def rollout_position(revision: Obj) -> int:
    """Returns the lowest group index that the rollout to this revision has reached."""
    return parse_count(annotations_of(revision).get(lws_labels.REACHED, "")) or 0


def store_rollout_position(revision: Obj, index: int) -> Action:
    return _annotate(revision, lws_labels.REACHED, str(index))


def _annotate(revision: Obj, key: str, value: str | None) -> Action:
    return guarded_patch(CONTROLLER_REVISIONS, revision, {"metadata": {"annotations": {key: value}}})


def sync_revisions(
    view: SetView[LeaderWorkerSet], states: MemberStates, history: Mapping[str, Obj]
) -> Iterator[Step]:
    spec = view.spec
    for key, revision in history.items():
        if not (labels := _labels(spec.name, key)).items() <= labels_of(revision).items():
            patch = {"metadata": {"labels": labels}}
            yield guarded_patch(CONTROLLER_REVISIONS, revision, patch, if_unchanged=False)
    if spec.revision not in history:
        labels = _labels(spec.name, spec.revision)
        metadata: Obj = {"name": f"{spec.name}-{spec.revision}", "labels": labels}
        if existing := states.outdated & spec.desired:
            metadata["annotations"] = {lws_labels.REACHED: str(existing.last + 1)}
        step = store_revision(view.obj, metadata, revision_data(view.obj), next_number(history), view.lister)
        event = RecordEvent(view.obj, "CreatingRevision", _creation_message(spec.revision, states, history))
        yield step if isinstance(step, Wait) else InOrder([step, event])
    elif not is_rolling_out(view, history):
        if states.outdated:
            yield _annotate(history[spec.revision], lws_labels.ROLLING_OUT, "true")
    elif not states.outdated and not spec.desired - states.available:
        if older := [revision for key, revision in history.items() if key != spec.revision]:
            # The oldest goes last.
            yield InOrder([Delete(CONTROLLER_REVISIONS, revision) for revision in reversed(older)])
        else:
            yield _annotate(history[spec.revision], lws_labels.ROLLING_OUT, None)


def _labels(set_name: str, revision: str) -> dict[str, str]:
    return {LWS_NAME: set_name, lws_labels.REVISION: revision}


def _creation_message(revision: str, states: MemberStates, history: Mapping[str, Obj]) -> str:
    if states.updated:
        return f"Creating missing revision with key {revision} for existing LeaderWorkerSet"
    whose = "updated LWS" if history or states.present else "a newly created LeaderWorkerSet"
    return f"Creating revision with key {revision} for {whose}"
