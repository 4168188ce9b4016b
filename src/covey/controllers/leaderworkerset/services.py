"""The headless Services behind a set's subdomains."""

from collections.abc import Iterator

from covey.api.objects import Obj, is_controlled_by, name_of, namespace_of, owner_reference
from covey.api.resources import SERVICES
from covey.api.well_known import LWS_GROUP_INDEX, LWS_NAME, SUBDOMAIN
from covey.controllers.common.sets.lister import Lister
from covey.controllers.common.sets.ownership import name_conflict_wait
from covey.controllers.common.sets.steps import Step
from covey.reconcile.actions import Create


def shared_selector(set_name: str) -> dict[str, str]:
    return {LWS_NAME: set_name, SUBDOMAIN: set_name}


def group_selector(set_name: str, index: int) -> dict[str, str]:
    return {LWS_NAME: set_name, SUBDOMAIN: f"{set_name}-{index}", LWS_GROUP_INDEX: str(index)}


def sync_service(owner: Obj, selector: dict[str, str], lister: Lister) -> Iterator[Step]:
    """Creates the headless Service that is named after its owner, which is the set or a leader."""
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
    elif not is_controlled_by(occupant, owner):
        yield name_conflict_wait(occupant, owner["kind"], name_of(owner))
