"""A StatefulSet's revisions, in the form that `kubectl rollout history` and `undo` read."""

from collections.abc import Iterator, Mapping

from covey.api.objects import Obj, annotations_of, dig
from covey.api.resources import CONTROLLER_REVISIONS
from covey.controllers.common.sets.controller_revisions import next_number, store_revision
from covey.controllers.common.sets.steps import Step
from covey.controllers.common.sets.sync import SetView
from covey.controllers.statefulset.spec import StatefulSet
from covey.reconcile.actions import Delete, Update

_HASH = "controller.kubernetes.io/hash"


def current_revision(view: SetView[StatefulSet], history: Mapping[str, Obj]) -> str:
    """Returns the revision of the last finished rollout. Pods below the partition are built from it."""
    current: str = dig(view.obj, "status", "currentRevision", default="")
    return current if current in history else view.spec.revision


def template_of(revision: Obj) -> Obj:
    template: Obj = revision["data"]["spec"]["template"]
    return template


def sync_revisions(view: SetView[StatefulSet], history: Mapping[str, Obj]) -> Iterator[Step]:
    """Stores the latest template under the highest number, and prunes unused revisions over the limit."""
    spec, number = view.spec, next_number(history)
    latest = history.get(spec.revision)
    if latest is None:
        labels = {**dig(spec.template, "metadata", "labels", default={}), _HASH: spec.revision[-10:]}
        metadata = {"name": spec.revision, "labels": labels, "annotations": dict(annotations_of(view.obj))}
        data = {"spec": {"template": {**spec.template, "$patch": "replace"}}}
        yield store_revision(view.obj, metadata, data, number, view.lister)
    elif latest["revision"] != number - 1:
        yield Update(CONTROLLER_REVISIONS, {**latest, "revision": number})
    needed = (spec.revision, current_revision(view, history))
    unused = [r for name, r in history.items() if name not in needed and not view.members.built_from(name)]
    for revision in unused[: max(0, len(unused) - spec.history_limit)]:
        yield Delete(CONTROLLER_REVISIONS, revision)
