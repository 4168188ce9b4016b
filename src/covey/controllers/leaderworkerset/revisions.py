"""A LeaderWorkerSet's revisions. There is more than one exactly while a rollout is under way."""

from collections.abc import Iterator, Mapping

from covey.api import lws_keys
from covey.api.names import LWS_NAME
from covey.api.objects import Obj, annotations_of, labels_of
from covey.api.quantities import parse_count
from covey.api.resources import REVISIONS
from covey.api.selectors import Selector
from covey.controllers.common.sets.controller_revisions import history_of, next_number, store_revision
from covey.controllers.common.sets.members import Census
from covey.controllers.common.sets.steps import Step, amend
from covey.controllers.common.sets.sync import Scene
from covey.controllers.leaderworkerset.spec import LeaderWorkerSet
from covey.controllers.leaderworkerset.template import revision_data
from covey.reconcile.actions import Action, Delete, InOrder


def revisions_of(scene: Scene[LeaderWorkerSet]) -> dict[str, Obj]:
    """By hash, oldest first. The oldest is that of the last rollout that finished."""
    history = history_of(scene.obj, Selector.from_map({LWS_NAME: scene.spec.name}), scene.around)
    return {labels_of(revision).get(lws_keys.REVISION, name): revision for name, revision in history.items()}


def reached_by(revision: Obj) -> int:
    return parse_count(annotations_of(revision).get(lws_keys.REACHED, "")) or 0


def mark_reached(revision: Obj, index: int) -> Action:
    return amend(REVISIONS, revision, {"metadata": {"annotations": {lws_keys.REACHED: str(index)}}})


def keep_history(scene: Scene[LeaderWorkerSet], census: Census, history: Mapping[str, Obj]) -> Iterator[Step]:
    spec = scene.spec
    if spec.revision not in history:
        labels = {LWS_NAME: spec.name, lws_keys.REVISION: spec.revision}
        metadata: Obj = {"name": f"{spec.name}-{spec.revision}", "labels": labels}
        if existing := census.outdated & spec.desired:
            metadata["annotations"] = {lws_keys.REACHED: str(existing.last + 1)}
        yield store_revision(
            scene.obj, metadata, revision_data(scene.obj), next_number(history), scene.around
        )
    elif len(history) > 1 and not census.outdated and not spec.desired - census.available:
        older = [revision for key, revision in history.items() if key != spec.revision]
        yield InOrder([Delete(REVISIONS, revision) for revision in reversed(older)])  # the oldest goes last
