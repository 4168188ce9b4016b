"""Explains why a claim has no volume, and what became of a PersistentVolume."""

from collections.abc import Iterator

from covey.api.cluster_state import ClusterState
from covey.api.objects import Key, Obj, dig, is_terminating, namespace_of, resource_version_of, uid_of
from covey.api.pods import claim_names
from covey.api.resources import EVENTS, PVCS
from covey.api.volumes import claim_key_of
from covey.ops.names import display_name
from covey.ops.why.reason import Reason, held_by_finalizers

_FREE_IT = (
    "to give its data to a claim, put that claim's name in spec.claimRef, with no uid; "
    "without a claimRef, any claim could take it"
)
_ADVICE = {  # by the reason of the claim's latest event
    "WaitForFirstConsumer": "",
    "FailedBinding": "apply a PersistentVolume that suits it, or name a class that provisions one",
    "ClaimLost": "create the volume again, on the same data: a new claim would start empty",
}


def why_unbound(claim: Obj, state: ClusterState) -> Iterator[Reason]:
    """The controller puts what a claim waits for in an event."""
    events = [
        e for e in state.all(EVENTS, namespace_of(claim)) if dig(e, "involvedObject", "uid") == uid_of(claim)
    ]
    if events and dig(claim, "status", "phase") != "Bound":
        latest = max(events, key=resource_version_of)
        yield Reason(latest.get("message", ""), _ADVICE.get(latest.get("reason", ""), ""))


def unbound_claims(pod: Obj, state: ClusterState) -> Iterator[Reason]:
    for name in claim_names(pod):
        claim = state.get(PVCS, Key(namespace_of(pod), name))
        if claim and (phase := dig(claim, "status", "phase")) != "Bound":
            yield Reason(f"{display_name(claim)} is {phase}", causes=list(why_unbound(claim, state)))


def explain_volume(volume: Obj, _state: ClusterState) -> Reason:
    phase, claim = dig(volume, "status", "phase"), claim_key_of(volume)
    causes = []
    if phase in ("Released", "Failed"):
        causes.append(Reason(f"its claim {claim} was deleted", _FREE_IT))
    elif claim:
        causes.append(Reason(f"it is {'bound to' if phase == 'Bound' else 'reserved for'} the claim {claim}"))
    if message := dig(volume, "status", "message"):
        causes.append(Reason(message))
    if not is_terminating(volume):
        return Reason(f"{display_name(volume)} is {phase}", causes=causes)
    causes += (
        [Reason("it stays until that claim is deleted")] if phase == "Bound" else held_by_finalizers(volume)
    )
    return Reason(f"{display_name(volume)} is being deleted", causes=causes)
