"""Reads and builds the Lease objects of leader election, like client-go's `resourcelock.LeaseLock`."""

from datetime import UTC, datetime

from covey.api.objects import Key, Obj, dig, parse_time
from covey.api.resources import LEASES


def holder_of(lease: Obj | None) -> str:
    return str(dig(lease, "spec", "holderIdentity", default=""))


def duration_of(lease: Obj | None) -> int:
    """Return how many seconds after a renewal others must wait, which is 0 for a released Lease."""
    return int(dig(lease, "spec", "leaseDurationSeconds", default=0)) if holder_of(lease) else 0


def is_live(lease: Obj, now: float) -> bool:
    """Return whether the Lease is held and unexpired. Elections avoid this: it trusts the holder's clock."""
    renewed = dig(lease, "spec", "renewTime")
    return bool(renewed and holder_of(lease)) and now < parse_time(renewed) + duration_of(lease)


def acquired(lease: Obj | None, key: Key, identity: str, seconds: int, now: float) -> Obj:
    """Return the Lease as acquired or renewed by `identity`.

    It keeps the resourceVersion, so only one of two concurrent writers succeeds.
    """
    stamp = datetime.fromtimestamp(now, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    spec = dig(lease, "spec", default={})
    if holder_of(lease) != identity:
        spec = {"acquireTime": stamp, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
    return {
        "apiVersion": LEASES.api_version,
        "kind": LEASES.kind,
        "metadata": lease["metadata"] if lease else {"namespace": key.namespace, "name": key.name},
        "spec": {**spec, "holderIdentity": identity, "leaseDurationSeconds": seconds, "renewTime": stamp},
    }


def released(lease: Obj) -> Obj:
    return {**lease, "spec": {**lease["spec"], "holderIdentity": ""}}
