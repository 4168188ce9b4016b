"""Partitions as nftables rules. The forward hook sees a packet after a Service has chosen its pod."""

from collections.abc import Iterable, Sequence
from ipaddress import IPv4Address

from covey.faults.partition.planner import Cut

_TABLE = "ip covey_faults"


def render(cuts: Sequence[Cut]) -> str:
    """One transaction that replaces the table. A TCP connection counts as going from its client."""
    lines = [f"add table {_TABLE}", f"delete table {_TABLE}"]
    if not cuts:
        return "\n".join([*lines, ""])
    own = sorted({IPv4Address(ip) for cut in cuts for ip in cut.sources & cut.destinations})
    rules = [f"ip saddr . ip daddr {{ {', '.join(f'{ip} . {ip}' for ip in own)} }} accept"] if own else []
    reply = "meta l4proto tcp ct direction reply"
    rules += [f"{reply} ip daddr {_set(cut.sources)} ip saddr {_set(cut.destinations)} drop" for cut in cuts]
    rules += [f"{reply} accept"]
    rules += [f"ip saddr {_set(cut.sources)} ip daddr {_set(cut.destinations)} drop" for cut in cuts]
    lines += [f"add table {_TABLE}", f"add chain {_TABLE} cut {{ type filter hook forward priority -10; }}"]
    return "\n".join([*lines, *(f"add rule {_TABLE} cut {rule}" for rule in rules), ""])


def _set(addresses: Iterable[str]) -> str:
    # Parsed, so that nothing but an address can reach the rule.
    return "{ " + ", ".join(map(str, sorted(map(IPv4Address, addresses)))) + " }"
