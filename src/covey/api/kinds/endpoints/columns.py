"""The columns that `kubectl get` prints for the Endpoints kind."""

from covey.api.columns import AGE, NAME, NONE, computed_column, join_first_three, list_at
from covey.api.objects import Obj


def _endpoints(endpoints: Obj) -> str:
    subsets = list_at(endpoints, "subsets")
    found = [
        _host_and_port(address.get("ip", ""), port.get("port"))
        for subset in subsets
        for port in subset.get("ports") or [{}]
        for address in list_at(subset, "addresses")
    ]
    return join_first_three(found, "" if subsets else NONE)


def _host_and_port(host: str, port: int | None) -> str:
    if port is None:
        return host
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


COLUMNS = [NAME, computed_column("Endpoints", _endpoints), AGE]
