"""Lists and creates ControllerRevisions, as upstream's `controller/history` package does."""

from collections.abc import Mapping
from hashlib import sha256

import orjson

from covey.api.objects import Obj, name_of, namespace_of, owner_reference
from covey.api.resources import CONTROLLER_REVISIONS
from covey.api.selectors import Selector
from covey.controllers.common.sets.lister import Lister
from covey.controllers.common.sets.ownership import belongs_to, name_conflict_wait
from covey.controllers.common.sets.steps import Step
from covey.reconcile.actions import Create


def revision_hash(data: Obj) -> str:
    """Hashes a revision's data. Labels store the hash, so changing this would roll every set."""
    return sha256(_canonical(data)).hexdigest()[:10]


def history_of(owner: Obj, selector: Selector, lister: Lister) -> dict[str, Obj]:
    """Returns the owner's revisions by name, oldest first, including those it has yet to adopt."""
    ours = [
        r
        for r in lister.list_by_parent(CONTROLLER_REVISIONS, name_of(owner))
        if belongs_to(r, owner, selector)
    ]
    return {name_of(r): r for r in sorted(ours, key=lambda r: (r["revision"], name_of(r)))}


def next_number(history: Mapping[str, Obj]) -> int:
    return 1 + max((int(revision["revision"]) for revision in history.values()), default=0)


def store_revision(owner: Obj, metadata: Obj, data: Obj, number: int, lister: Lister) -> Step:
    if occupant := lister.get(CONTROLLER_REVISIONS, metadata["name"]):
        return name_conflict_wait(occupant, owner["kind"], name_of(owner))
    revision = {
        "apiVersion": CONTROLLER_REVISIONS.api_version,
        "kind": CONTROLLER_REVISIONS.kind,
        "metadata": {
            **metadata,
            "namespace": namespace_of(owner),
            "ownerReferences": [owner_reference(owner)],
        },
        "data": orjson.loads(_canonical(data)),  # `kubectl rollout undo` compares its bytes
        "revision": number,
    }
    return Create(CONTROLLER_REVISIONS, revision, on_behalf_of=owner)


def _canonical(data: Obj) -> bytes:
    return orjson.dumps(data, option=orjson.OPT_SORT_KEYS)
