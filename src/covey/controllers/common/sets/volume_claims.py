"""Creates each pod's PersistentVolumeClaims from `volumeClaimTemplates`, and applies the retention policy.

The policy works by owner references: claims are garbage-collected with their owner.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice

from covey.api.objects import (
    Obj,
    dig,
    is_controlled_by,
    is_terminating,
    name_of,
    namespace_of,
    owner_reference,
    uid_of,
)
from covey.api.pods import phase_of
from covey.api.resources import PODS, PVCS
from covey.controllers.common.controller_ref import other_owners
from covey.controllers.common.patches import set_owners
from covey.controllers.common.sets.lister import Lister
from covey.controllers.common.sets.ownership import deletion_wait
from covey.controllers.common.sets.steps import BATCH_SIZE, Step
from covey.reconcile.actions import Action, Create, InOrder


@dataclass(frozen=True, slots=True)
class ClaimTemplates:
    """A set's `volumeClaimTemplates` and its `persistentVolumeClaimRetentionPolicy`."""

    templates: tuple[Obj, ...]
    delete_with_set: bool
    delete_when_scaled: bool

    @classmethod
    def read(cls, spec: Obj) -> "ClaimTemplates":
        policy = spec.get("persistentVolumeClaimRetentionPolicy") or {}
        templates = tuple(spec.get("volumeClaimTemplates") or ())
        return cls(templates, policy.get("whenDeleted") == "Delete", policy.get("whenScaled") == "Delete")

    def claims(self, pod_name: str) -> dict[str, Obj]:
        """The template of each of a pod's claims, by the claim's name."""
        return {f"{name_of(template)}-{pod_name}": template for template in self.templates}


def create_pod_with_claims(
    owner: Obj, storage: ClaimTemplates, pod: Obj, claim_labels: Mapping[str, str], lister: Lister
) -> Step:
    """Create the pod after its claims, unless one of them is about to be deleted."""
    for name in storage.claims(name_of(pod)):
        if (claim := lister.get(PVCS, name)) and _is_stale(claim, owner, pod):
            return deletion_wait(claim)
    missing = list(_missing_claims(owner, storage, pod, claim_labels, lister))
    create = Create(PODS, pod, on_behalf_of=owner)
    return InOrder([*missing, create]) if missing else create


def sync_claims(
    owner: Obj, storage: ClaimTemplates, pod: Obj, claim_labels: Mapping[str, str], lister: Lister
) -> Iterator[Action]:
    """Creates a wanted pod's missing claims, and makes sure that they outlive the pod."""
    if phase_of(pod) == "Pending" and not is_terminating(pod):
        yield from _missing_claims(owner, storage, pod, claim_labels, lister)
    yield from _set_claim_owner(owner, storage, pod, owner if storage.delete_with_set else None, lister)


def sync_condemned_claims(owner: Obj, storage: ClaimTemplates, pod: Obj, lister: Lister) -> Iterator[Action]:
    """Under `whenScaled: Delete`, makes a pod that is being scaled away the owner of its claims."""
    new_owner = pod if storage.delete_when_scaled else owner if storage.delete_with_set else None
    return _set_claim_owner(owner, storage, pod, new_owner, lister)


def release_retained_claims(owner: Obj, storage: ClaimTemplates, lister: Lister) -> Iterator[Action]:
    """Under `whenDeleted: Retain`, gives up the claims that the set still owns, even those with no pod."""
    if not storage.delete_with_set:
        ours = (
            claim
            for claim in lister.list_by_owner(PVCS, owner)
            if is_controlled_by(claim, owner) and f"-{name_of(owner)}-" in name_of(claim)
        )
        yield from (set_owners(PVCS, claim, other_owners(claim, owner)) for claim in islice(ours, BATCH_SIZE))


def _set_claim_owner(
    owner: Obj, storage: ClaimTemplates, pod: Obj, new_owner: Obj | None, lister: Lister
) -> Iterator[Action]:
    for name in storage.claims(name_of(pod)):
        if (claim := lister.get(PVCS, name)) is None:
            continue
        others = other_owners(claim, owner, pod)
        if new_owner is None or any(other.get("controller") for other in others):
            wanted = others
        else:
            wanted = [*others, owner_reference(new_owner)]
        if _uids(wanted) != _uids(claim["metadata"].get("ownerReferences", [])):
            yield set_owners(PVCS, claim, wanted)


def _uids(owners: list[Obj]) -> set[str]:
    return {owner["uid"] for owner in owners}


def _is_stale(claim: Obj, owner: Obj, pod: Obj) -> bool:
    """Whether the claim is terminating, or is owned by an earlier pod or set of the same name."""
    own_names = (("Pod", name_of(pod)), (owner["kind"], name_of(owner)))
    return is_terminating(claim) or any(
        (other["kind"], other["name"]) in own_names and other["uid"] != uid_of(owner)
        for other in claim["metadata"].get("ownerReferences", ())
    )


def _missing_claims(
    owner: Obj, storage: ClaimTemplates, pod: Obj, labels: Mapping[str, str], lister: Lister
) -> Iterator[Action]:
    for name, template in storage.claims(name_of(pod)).items():
        if lister.get(PVCS, name) is None:
            metadata: Obj = {
                "name": name,
                "namespace": namespace_of(owner),
                "labels": {**dig(template, "metadata", "labels", default={}), **labels},
            }
            if annotations := dig(template, "metadata", "annotations"):
                metadata["annotations"] = annotations
            if storage.delete_with_set:
                metadata["ownerReferences"] = [owner_reference(owner)]
            claim = {"apiVersion": "v1", "kind": PVCS.kind, "metadata": metadata}
            yield Create(PVCS, {**claim, "spec": template.get("spec", {})}, on_behalf_of=owner)
