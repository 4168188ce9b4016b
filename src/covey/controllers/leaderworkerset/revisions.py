"""A LeaderWorkerSet's revisions. There is more than one exactly while a rollout is under way."""

from collections.abc import Iterator, Mapping

from covey.api import lws_labels
from covey.api.objects import Obj, annotations_of, labels_of
from covey.api.quantities import parse_count
from covey.api.resources import CONTROLLER_REVISIONS
from covey.api.selectors import Selector
from covey.api.well_known import LWS_NAME
from covey.controllers.common.patches import guarded_patch
from covey.controllers.common.sets.controller_revisions import history_of, next_number, store_revision
from covey.controllers.common.sets.members import MemberStates
from covey.controllers.common.sets.steps import Step
from covey.controllers.common.sets.sync import SetView
from covey.controllers.leaderworkerset.spec import LeaderWorkerSet
from covey.controllers.leaderworkerset.template import revision_data
from covey.reconcile.actions import Action, Delete, InOrder


def revisions_of(view: SetView[LeaderWorkerSet]) -> dict[str, Obj]:
    """Returns the revisions by hash, oldest first. The oldest is that of the last finished rollout."""
    history = history_of(view.obj, Selector.from_map({LWS_NAME: view.spec.name}), view.lister)
    return {
        labels_of(revision).get(lws_labels.REVISION, name): revision for name, revision in history.items()
    }


def rollout_position(revision: Obj) -> int:
    """Returns the lowest group index that the rollout to this revision has reached."""
    return parse_count(annotations_of(revision).get(lws_labels.REACHED, "")) or 0


def store_rollout_position(revision: Obj, index: int) -> Action:
    return guarded_patch(
        CONTROLLER_REVISIONS, revision, {"metadata": {"annotations": {lws_labels.REACHED: str(index)}}}
    )


def sync_revisions(
    view: SetView[LeaderWorkerSet], states: MemberStates, history: Mapping[str, Obj]
) -> Iterator[Step]:
    spec = view.spec
    if spec.revision not in history:
        labels = {LWS_NAME: spec.name, lws_labels.REVISION: spec.revision}
        metadata: Obj = {"name": f"{spec.name}-{spec.revision}", "labels": labels}
        if existing := states.outdated & spec.desired:
            metadata["annotations"] = {lws_labels.REACHED: str(existing.last + 1)}
        yield store_revision(view.obj, metadata, revision_data(view.obj), next_number(history), view.lister)
    elif len(history) > 1 and not states.outdated and not spec.desired - states.available:
        older = [revision for key, revision in history.items() if key != spec.revision]
        yield InOrder(
            [Delete(CONTROLLER_REVISIONS, revision) for revision in reversed(older)]
        )  # the oldest goes last
