"""How a ReplicaSet, a Deployment or a Job comes by its objects: making, adopting and releasing them."""

from collections.abc import Iterable, Sequence

from covey.api.objects import (
    Obj,
    controller_of,
    is_terminating,
    labels_of,
    namespace_of,
    owner_reference,
    with_metadata,
)
from covey.api.selectors import Selector
from covey.controllers.common.sets.ownership import other_owners

_COPIED_FROM_TEMPLATE = ("labels", "annotations", "finalizers")
#: Pods that one pass creates or deletes, so that a vast count cannot hold up everything else.
MOST_AT_ONCE = 500


def pod_from_template(owner: Obj, prefix: str) -> Obj:
    template = owner["spec"]["template"]
    given = template.get("metadata") or {}
    metadata = {field: given[field] for field in _COPIED_FROM_TEMPLATE if given.get(field)}
    metadata |= {"generateName": prefix, "namespace": namespace_of(owner)}
    metadata["ownerReferences"] = [owner_reference(owner)]
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}


def selector_of(owner: Obj) -> Selector:
    return Selector.from_spec(owner["spec"].get("selector") or {})


def transfers(
    owner: Obj, controlled: Iterable[Obj], strays: Iterable[Obj], finalizers: Sequence[str] = ()
) -> list[Obj]:
    """Objects rewritten to be released because they no longer match, or adopted because they do."""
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
        for obj in strays
        if controller_of(obj) is None and not is_terminating(obj) and selector.matches(labels_of(obj))
    ]
    return released + adopted
