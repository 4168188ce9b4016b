"""Claims made from templates, one for each pod, and who owns them. Their owner's end is theirs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from covey.api.objects import Obj, dig, is_terminating, name_of, namespace_of, owner_reference, uid_of
from covey.api.pods import phase_of
from covey.api.resources import PODS, PVCS
from covey.controllers.common.sets.lister import Lister
from covey.controllers.common.sets.ownership import leftover, other_owners, set_owners
from covey.controllers.common.sets.steps import Step
from covey.reconcile.actions import Action, Create, InOrder


@dataclass(frozen=True, slots=True)
class Storage:
    templates: tuple[Obj, ...]
    ends_with_set: bool
    ends_when_scaled: bool

    @classmethod
    def read(cls, spec: Obj) -> "Storage":
        policy = spec.get("persistentVolumeClaimRetentionPolicy") or {}
        templates = tuple(spec.get("volumeClaimTemplates") or ())
        return cls(templates, policy.get("whenDeleted") == "Delete", policy.get("whenScaled") == "Delete")

    def claims(self, pod_name: str) -> dict[str, Obj]:
        """The template of each of a pod's claims, by the claim's name."""
        return {f"{name_of(template)}-{pod_name}": template for template in self.templates}


def start_pod(
    owner: Obj, storage: Storage, pod: Obj, claim_labels: Mapping[str, str], around: Lister
) -> Step:
    """Create the pod after its claims, unless one of them is about to be deleted."""
    for name in storage.claims(name_of(pod)):
        if (claim := around.get(PVCS, name)) and _is_doomed(claim, owner, pod):
            return leftover(claim)
    missing = list(_missing_claims(owner, storage, pod, claim_labels, around))
    create = Create(PODS, pod, on_behalf_of=owner)
    return InOrder([*missing, create]) if missing else create


def keep_claims(
    owner: Obj, storage: Storage, pod: Obj, claim_labels: Mapping[str, str], around: Lister
) -> Iterator[Action]:
    """The claims of a pod that the set still wants outlive the pod."""
    if phase_of(pod) == "Pending" and not is_terminating(pod):
        yield from _missing_claims(owner, storage, pod, claim_labels, around)
    yield from _hand_over(owner, storage, pod, owner if storage.ends_with_set else None, around)


def retire_claims(owner: Obj, storage: Storage, pod: Obj, around: Lister) -> Iterator[Action]:
    """The claims of a pod that is being scaled away go with it, if the policy says so."""
    heir = pod if storage.ends_when_scaled else owner if storage.ends_with_set else None
    return _hand_over(owner, storage, pod, heir, around)


def _hand_over(owner: Obj, storage: Storage, pod: Obj, heir: Obj | None, around: Lister) -> Iterator[Action]:
    for name in storage.claims(name_of(pod)):
        if (claim := around.get(PVCS, name)) is None:
            continue
        others = other_owners(claim, owner, pod)
        if heir is None or any(other.get("controller") for other in others):
            wanted = others
        else:
            wanted = [*others, owner_reference(heir)]
        if _uids(wanted) != _uids(claim["metadata"].get("ownerReferences", [])):
            yield set_owners(PVCS, claim, wanted)


def _uids(owners: list[Obj]) -> set[str]:
    return {owner["uid"] for owner in owners}


def _is_doomed(claim: Obj, owner: Obj, pod: Obj) -> bool:
    """Terminating, or owned by a predecessor of the pod or of the set."""
    namesakes = (("Pod", name_of(pod)), (owner["kind"], name_of(owner)))
    return is_terminating(claim) or any(
        (other["kind"], other["name"]) in namesakes and other["uid"] != uid_of(owner)
        for other in claim["metadata"].get("ownerReferences", ())
    )


def _missing_claims(
    owner: Obj, storage: Storage, pod: Obj, labels: Mapping[str, str], around: Lister
) -> Iterator[Action]:
    for name, template in storage.claims(name_of(pod)).items():
        if around.get(PVCS, name) is None:
            metadata: Obj = {
                "name": name,
                "namespace": namespace_of(owner),
                "labels": {**dig(template, "metadata", "labels", default={}), **labels},
            }
            if annotations := dig(template, "metadata", "annotations"):
                metadata["annotations"] = annotations
            if storage.ends_with_set:
                metadata["ownerReferences"] = [owner_reference(owner)]
            claim = {"apiVersion": "v1", "kind": PVCS.kind, "metadata": metadata}
            yield Create(PVCS, {**claim, "spec": template.get("spec", {})}, on_behalf_of=owner)
