"""Adopts and releases objects by selector, as upstream's ControllerRefManager does."""

from collections.abc import Iterable, Sequence

from covey.api.objects import Obj, controller_of, is_terminating, labels_of, owner_reference, with_metadata
from covey.api.selectors import Selector


def selector_of(owner: Obj) -> Selector:
    return Selector.from_spec(owner["spec"].get("selector") or {})


def adopt_and_release(
    owner: Obj, controlled: Iterable[Obj], orphans: Iterable[Obj], finalizers: Sequence[str] = ()
) -> list[Obj]:
    """Returns updated copies of the children that no longer match and of the orphans that do."""
    selector = selector_of(owner)
    if is_terminating(owner) or not selector:
        return []
    released = [
        with_metadata(obj, ownerReferences=other_owners(obj, owner))
        for obj in controlled
        if not selector.matches(labels_of(obj))
    ]
    adopted = [
        with_metadata(
            obj,
            ownerReferences=[*other_owners(obj, owner), owner_reference(owner)],
            finalizers=list(dict.fromkeys((*(obj["metadata"].get("finalizers") or ()), *finalizers))),
        )
        for obj in orphans
        if is_orphan(obj) and not is_terminating(obj) and selector.matches(labels_of(obj))
    ]
    return released + adopted


def other_owners(obj: Obj, *ours: Obj) -> list[Obj]:
    """Returns the object's owner references, except those to `ours`."""
    uids = [owner["metadata"]["uid"] for owner in ours]
    return [owner for owner in obj["metadata"].get("ownerReferences") or () if owner["uid"] not in uids]


def is_orphan(obj: Obj) -> bool:
    return controller_of(obj) is None
