"""The columns that `kubectl get` prints for the EndpointSlice kind."""

from covey.api.columns import AGE, NAME, UNSET, computed, first_few, listed, plain
from covey.api.objects import Obj


def _slice_ports(endpoint_slice: Obj) -> str:
    ports = listed(endpoint_slice, "ports")
    return first_few([str(port.get("port", port.get("name", "*"))) for port in ports], UNSET)


def _slice_addresses(endpoint_slice: Obj) -> str:
    endpoints = listed(endpoint_slice, "endpoints")
    return first_few([address for endpoint in endpoints for address in listed(endpoint, "addresses")], UNSET)


COLUMNS = [
    NAME,
    plain("AddressType", "addressType"),
    computed("Ports", _slice_ports),
    computed("Endpoints", _slice_addresses),
    AGE,
]
