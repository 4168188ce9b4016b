"""The columns that `kubectl get` prints for the Endpoints kind."""

from covey.api.columns import AGE, NAME, NONE, computed, first_few, listed
from covey.api.objects import Obj


def _endpoints(endpoints: Obj) -> str:
    subsets = listed(endpoints, "subsets")
    found = [
        _host_and_port(address.get("ip", ""), port.get("port"))
        for subset in subsets
        for port in subset.get("ports") or [{}]
        for address in listed(subset, "addresses")
    ]
    return first_few(found, "" if subsets else NONE)


def _host_and_port(host: str, port: int | None) -> str:
    if port is None:
        return host
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


COLUMNS = [NAME, computed("Endpoints", _endpoints), AGE]
