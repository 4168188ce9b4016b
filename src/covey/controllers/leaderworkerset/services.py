"""The headless Services behind a set's subdomains."""

from collections.abc import Iterator

from covey.api.objects import (
    Obj,
    dig,
    is_controlled_by,
    is_terminating,
    name_of,
    namespace_of,
    owner_reference,
)
from covey.api.resources import SERVICES
from covey.api.well_known import LWS_GROUP_INDEX, LWS_NAME, SUBDOMAIN
from covey.controllers.common.controller_ref import is_orphan, other_owners
from covey.controllers.common.patches import guarded_patch, set_owners
from covey.controllers.common.sets.lister import Lister
from covey.controllers.common.sets.ownership import name_conflict_wait
from covey.controllers.common.sets.steps import Step
from covey.reconcile.actions import Create, Delete


def shared_selector(set_name: str) -> dict[str, str]:
    return {LWS_NAME: set_name, SUBDOMAIN: set_name}


def group_selector(set_name: str, index: int) -> dict[str, str]:
    return {LWS_NAME: set_name, SUBDOMAIN: f"{set_name}-{index}", LWS_GROUP_INDEX: str(index)}


def is_orphaned_service(service: Obj, selector: dict[str, str]) -> bool:
    """Whether a set made the Service with this selector, and it has since lost its owner."""
    return is_orphan(service) and not is_terminating(service) and dig(service, "spec", "selector") == selector


def sync_service(owner: Obj, selector: dict[str, str], lister: Lister) -> Iterator[Step]:
    """Creates or repairs the headless Service that is named after its owner: the set or a leader."""
    occupant = lister.get(SERVICES, name_of(owner))
    if occupant is None:
        metadata = {
            "name": name_of(owner),
            "namespace": namespace_of(owner),
            "labels": {LWS_NAME: selector[LWS_NAME]},
            "ownerReferences": [owner_reference(owner)],
        }
        spec = {"clusterIP": "None", "selector": selector, "publishNotReadyAddresses": True}
        service = {"apiVersion": "v1", "kind": SERVICES.kind, "metadata": metadata, "spec": spec}
        yield Create(SERVICES, service, on_behalf_of=owner)
    elif is_orphaned_service(occupant, selector):
        yield set_owners(SERVICES, occupant, [*other_owners(occupant, owner), owner_reference(owner)])
    elif not is_controlled_by(occupant, owner):
        yield name_conflict_wait(occupant, owner["kind"], name_of(owner))
    elif not is_terminating(occupant):
        yield from _repair(occupant, selector)


def _repair(service: Obj, selector: dict[str, str]) -> Iterator[Step]:
    """Undoes the edits that cost pods their names. Others, such as added ports, stay."""
    spec = service["spec"]
    if spec.get("clusterIP") != "None":  # its type was changed, and an address cannot be patched away
        yield Delete(SERVICES, service, if_unchanged=True)
    elif spec.get("selector") != selector or not spec.get("publishNotReadyAddresses"):
        replaced = {**dict.fromkeys(spec.get("selector") or ()), **selector}
        yield guarded_patch(
            SERVICES, service, {"spec": {"selector": replaced, "publishNotReadyAddresses": True}}
        )
