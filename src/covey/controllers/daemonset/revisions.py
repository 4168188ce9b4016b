"""A DaemonSet's revisions, in the form that `kubectl rollout history` and `undo` read."""

from collections.abc import Collection, Iterator, Sequence

from covey.api.objects import Obj, annotations_of, dig, labels_of, name_of, owner_reference
from covey.api.resources import CONTROLLER_REVISIONS
from covey.api.well_known import REVISION_HASH
from covey.controllers.common.controller_ref import is_orphan, other_owners, selector_of
from covey.controllers.common.patches import set_owners
from covey.controllers.common.sets.controller_revisions import (
    history_of,
    next_number,
    revision_hash,
    store_revision,
)
from covey.controllers.common.sets.lister import StaticLister
from covey.controllers.common.sets.steps import Step
from covey.reconcile.actions import Delete, Update


def hash_of(daemon_set: Obj) -> str:
    # The kind keeps the name apart from that of a StatefulSet's revision with the same template.
    return revision_hash({"kind": "DaemonSet", "template": daemon_set["spec"]["template"]})


def sync_revisions(daemon_set: Obj, revisions: Sequence[Obj], in_use: Collection[str]) -> Iterator[Step]:
    """Stores the template under the highest number, and prunes unused revisions over the limit."""
    spec, lister, current = daemon_set["spec"], StaticLister(revisions), hash_of(daemon_set)
    history = history_of(daemon_set, selector_of(daemon_set), lister)
    name, number = f"{name_of(daemon_set)}-{current}", next_number(history)
    if orphans := list(filter(is_orphan, history.values())):
        for orphan in orphans:
            yield set_owners(
                CONTROLLER_REVISIONS, orphan, [*other_owners(orphan), owner_reference(daemon_set)]
            )
    elif name not in history:
        labels = {**dig(spec["template"], "metadata", "labels", default={}), REVISION_HASH: current}
        metadata = {"name": name, "labels": labels, "annotations": dict(annotations_of(daemon_set))}
        data = {"spec": {"template": {**spec["template"], "$patch": "replace"}}}
        yield store_revision(daemon_set, metadata, data, number, lister)
    elif history[name]["revision"] != number - 1:
        yield Update(CONTROLLER_REVISIONS, {**history[name], "revision": number})
    else:
        older = [revision for other, revision in history.items() if other != name]
        unused = [revision for revision in older if labels_of(revision).get(REVISION_HASH) not in in_use]
        for revision in unused[: max(0, len(older) - spec["revisionHistoryLimit"])]:
            yield Delete(CONTROLLER_REVISIONS, revision)
