"""Policies as nftables rules. Only numbers and covey's own names reach the text of a rule.

The first packet of a connection passes the chains `egress` and `ingress`. Each returns it at the first rule
that allows it, and otherwise drops it if a policy selects the pod. Pods appear only as elements of sets.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from ipaddress import IPv4Address

from covey.api.well_known import POD_CIDR, SERVICE_CIDR
from covey.netpol.hosts import NODE_ADDRESSES
from covey.netpol.policy import Policy, Range, Rule
from covey.netpol.set_index import HAIRPINS, SetIndex

#: A new set of rules is built in the table that is not in use, so that it takes over in one step.
TABLES = ("covey_policy_a", "covey_policy_b")

#: By direction: the address of the policy's own pod, and that of its peer.
_ENDS = {"Egress": ("ip saddr", "ip daddr"), "Ingress": ("ip daddr", "ip saddr")}
_NODE = f"{{ {', '.join(NODE_ADDRESSES)} }}"
_RANGES_A_RULE = 200
# Without root, a transaction holds at most 208 KiB. These are upper bounds on what each part takes of it.
_BATCH_BYTES, _LINE_BYTES, _LIST_BYTES, _RANGE_BYTES = 190_000, 700, 400, 80


def remove_table(table: str) -> str:
    return f"add table ip {table}\ndelete table ip {table}\n"


def build_table(table: str, policies: Sequence[Policy], index: SetIndex) -> Iterator[str]:
    """Transactions that make a table with empty sets, which no packet passes yet."""
    sets = {
        HAIRPINS: "ipv4_addr . ipv4_addr",
        **dict.fromkeys(index.pod_sets.values(), "ipv4_addr"),
        **dict.fromkeys(index.port_sets.values(), "ipv4_addr . inet_service"),
    }

    def lines() -> Iterator[str]:
        yield f"{remove_table(table)}add table ip {table}"
        yield from (f"add set ip {table} {name} {{ type {kind}; }}" for name, kind in sets.items())
        for direction in _ENDS:
            yield f"add chain ip {table} {direction.lower()}_rules"
            for rule in _chain(direction, policies, index):
                yield f"add rule ip {table} {direction.lower()}_rules {rule}"

    return _in_batches(lines())


def switch_to(table: str) -> str:
    """One transaction that puts a built table in force, and removes the other.

    `judge` comes after a Service has chosen its pod, and before the relay takes what leaves the cluster.
    Without nft_tproxy, that is translated to the relay's address, so `judge_outbound` sees it earlier.
    """
    return f"""{"".join(remove_table(other) for other in TABLES if other != table)}table ip {table} {{
  chain judge_outbound {{
    type filter hook prerouting priority -110;
    ct state established,related accept
    ip daddr != {{ {POD_CIDR}, {SERVICE_CIDR} }} ip daddr != {_NODE} jump egress_rules
  }}
  chain judge {{
    type filter hook prerouting priority -84;
    ct state established,related accept
    iif lo accept
    ip saddr {_NODE} accept
    ip daddr {_NODE} accept
    ip saddr . ip daddr @{HAIRPINS} accept
    jump egress_rules
    jump ingress_rules
  }}
}}
"""


def _chain(direction: str, policies: Sequence[Policy], index: SetIndex) -> Iterator[str]:
    own, other = _ENDS[direction]
    isolated: dict[str, None] = {}
    for policy in policies:
        if direction in policy.rules:
            isolated[subject := f"{own} @{index.pod_sets[policy.subjects]}"] = None
            for rule in policy.rules[direction]:
                ports = list(_ports(rule, index))
                yield from (
                    f"{subject} {peer} {p} return" for peer in _peers(rule, other, index) for p in ports
                )
    yield from (f"{subject} drop" for subject in isolated)


def _peers(rule: Rule, address: str, index: SetIndex) -> Iterator[str]:
    if rule.any_peer:
        yield ""
    yield from (f"{address} @{index.pod_sets[pods]}" for pods in rule.pods)
    yield from (f"{address} {listed}" for listed in _lists(rule.addresses, IPv4Address))


def _ports(rule: Rule, index: SetIndex) -> Iterator[str]:
    if rule.any_port:
        yield ""
    for protocol, ranges in rule.ports.items():
        yield from (f"{protocol.lower()} dport {listed}" for listed in _lists(ranges, int))
    for port in rule.named_ports:
        yield f"ip daddr . {port.protocol.lower()} dport @{index.port_sets[port]}"


def _lists(ranges: Sequence[Range], show: Callable[[int], object]) -> Iterator[str]:
    for start in range(0, len(ranges), _RANGES_A_RULE):
        some = ranges[start : start + _RANGES_A_RULE]
        texts = [f"{show(first)}" if first == last else f"{show(first)}-{show(last)}" for first, last in some]
        yield texts[0] if len(texts) == 1 else f"{{ {', '.join(texts)} }}"


def _in_batches(lines: Iterable[str]) -> Iterator[str]:
    batch, room = "", _BATCH_BYTES
    for line in lines:
        size = _LINE_BYTES + _LIST_BYTES * line.count("{") + _RANGE_BYTES * line.count(",")
        if size > room:
            yield batch
            batch, room = "", _BATCH_BYTES
        batch, room = f"{batch}{line}\n", room - size
    yield batch
