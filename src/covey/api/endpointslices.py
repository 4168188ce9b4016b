"""Reads and indexes EndpointSlices."""

from collections.abc import Hashable, Iterable, Iterator

from covey.api.objects import Key, Obj, dig, labels_of, namespace_of
from covey.api.well_known import SERVICE_NAME


def service_of(slice_: Obj) -> Key:
    return Key(namespace_of(slice_), labels_of(slice_).get(SERVICE_NAME, ""))


def by_service(slice_: Obj) -> Iterable[Hashable]:
    return (service_of(slice_),)


def by_address(slice_: Obj) -> Iterable[Hashable]:
    return [address for endpoint in endpoints_of(slice_) for address in endpoint["addresses"]]


def endpoints_of(slice_: Obj | None) -> list[Obj]:
    return (slice_.get("endpoints") if slice_ else None) or []


def ready_endpoints(slice_: Obj) -> Iterator[Obj]:
    """Yields the ready endpoints. An endpoint without a `ready` condition counts as ready."""
    return (e for e in endpoints_of(slice_) if dig(e, "conditions", "ready", default=True))


def pod_name_of(endpoint: Obj) -> str:
    reference = endpoint.get("targetRef")
    return reference.get("name", "") if reference else ""
