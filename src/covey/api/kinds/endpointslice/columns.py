"""The columns that `kubectl get` prints for the EndpointSlice kind."""

from covey.api.columns import AGE, NAME, UNSET, computed_column, field_column, join_first_three, list_at
from covey.api.objects import Obj


def _slice_ports(endpoint_slice: Obj) -> str:
    ports = list_at(endpoint_slice, "ports")
    return join_first_three([str(port.get("port", port.get("name", "*"))) for port in ports], UNSET)


def _slice_addresses(endpoint_slice: Obj) -> str:
    endpoints = list_at(endpoint_slice, "endpoints")
    return join_first_three(
        [address for endpoint in endpoints for address in list_at(endpoint, "addresses")], UNSET
    )


COLUMNS = [
    NAME,
    field_column("AddressType", "addressType"),
    computed_column("Ports", _slice_ports),
    computed_column("Endpoints", _slice_addresses),
    AGE,
]
