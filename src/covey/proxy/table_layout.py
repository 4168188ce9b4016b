"""The chains and maps of the proxy's nftables table. Its rules are generic: only map elements vary.

A new connection to a cluster IP passes through these chains:

    wait        On a real node, holds back a client of `covey/affinity` that is not yet known.
    route       Uses the client's entry in the map `sticky`, if it has one (sessionAffinity: ClientIP).
                Otherwise it looks the client up in the map `clients`, to find its class.
    class_N     Maps the frontend to the round-robin chain of this class's tier.
    services    Does the same for every other client.
    wheel_*     A round-robin chain, which counts through the slots that hold a tier's endpoints.

These names must not change, because a running proxy is upgraded in place.

Changing a rule makes `nft` read, and the kernel check, the whole table (4 ms at 10 Services, 40 ms at
10,000), while changing a slot does neither. No packet or connection mark is used, so there is none to
clash with kube-proxy's or a CNI plugin's. Only numbers reach the text of a rule.
"""

import struct
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

from covey.api.well_known import API_IP, DNS_IP, ROUTER_IP, SERVICE_CIDR
from covey.proxy.endpoint_choice import BackendAddress
from covey.proxy.service_ports import PROTOCOL_NAMES, PROTOCOLS, Frontend

TABLE = "covey"
STICKY = "sticky"
SERVICES = "services"
CLIENTS, TIMEOUTS, CLUSTER_IPS, HAIRPINS = BASE_MAPS = ("clients", "timeouts", "cluster_ips", "hairpins")
AFFINITY_IPS, CLAIMED = NODE_SETS = ("affinity_ips", "claimed")
MIN_SLOTS = 8
#: How long a client that is no known pod is held back, before its node's labels serve it.
WAIT_SECONDS = 5

_T = TypeVar("_T")
_FRONTEND = "ip daddr . meta l4proto . th dport"
_FRONTEND_TYPE = "ipv4_addr . inet_proto . inet_service"
_FIRST_FRONTEND = "ct original ip daddr . meta l4proto . ct original proto-dst"
_HAS_PORTS = "meta l4proto { tcp, udp, sctp }"


class RoundRobinChain(NamedTuple):
    """A chain that counts through `size` slots, which start at `offset` in the map `block`."""

    protocol: str
    size: int
    block: str
    offset: int

    @property
    def chain(self) -> str:
        return f"wheel_{self.block}_{self.offset}"


def spread(tier: Sequence[_T], size: int) -> Iterator[tuple[int, _T]]:
    """Assigns endpoints to slots, each equally often. No two of the slots left empty are adjacent."""
    filled = size - size % len(tier) if tier else 0
    return ((turn * size // filled, tier[turn % len(tier)]) for turn in range(filled))


def _chain(name: str, *rules: str, hook: str = "") -> str:
    """Renders a chain. The script is safe to repeat, and to apply over an earlier run's table."""
    lines = [f"add chain ip {TABLE} {name}" + (f" {{ type {hook}; }}" if hook else "")]
    lines += [f"flush chain ip {TABLE} {name}", *(f"add rule ip {TABLE} {name} {rule}" for rule in rules)]
    return "\n".join(lines) + "\n"


def rules_by_chain(script: str) -> Counter[str]:
    """Counts the rules that a script from this module leaves in each chain."""
    return Counter(line.split(" ", 5)[4] for line in script.splitlines() if line.startswith("add rule "))


def base_table(*, embedded: bool) -> str:
    """Renders the maps and chains that exist whatever the Services are."""
    hairpin = f"ct original ip daddr @{CLUSTER_IPS} ip saddr . ip daddr @{HAIRPINS}"
    # The host chose its address for the route to the cluster IP, and an endpoint may have no way back to it.
    from_host = f"ct original ip daddr @{CLUSTER_IPS} fib saddr type local"
    remember = f"{_HAS_PORTS} {_FIRST_FRONTEND} vmap @{TIMEOUTS}"
    maps = f"""table ip {TABLE} {{
  set {CLUSTER_IPS} {{ type ipv4_addr; }}
  set {HAIRPINS} {{ type ipv4_addr . ipv4_addr; }}
  map {TIMEOUTS} {{ type {_FRONTEND_TYPE} : verdict; }}
  map {CLIENTS} {{ type ipv4_addr : verdict; }}
  map {STICKY} {{
    type ipv4_addr . {_FRONTEND_TYPE} : ipv4_addr . inet_service; flags dynamic, timeout; size 262144;
  }}
}}
"""
    chains = [
        class_chain(SERVICES),
        _chain(
            "route",
            f"{_HAS_PORTS} dnat ip to ip saddr . {_FRONTEND} map @{STICKY}",
            f"ip saddr vmap @{CLIENTS}",
            f"goto {SERVICES}",
        ),
        # A packet that conntrack calls invalid is not translated, but its connection may be healthy.
        _chain("refuse", "ct state invalid drop", "meta l4proto tcp reject with tcp reset", "reject"),
        _chain("nat_input", remember, hook="nat hook input priority 99"),
        _chain(
            "nat_postrouting",
            remember,
            f"{hairpin} {f'snat to {ROUTER_IP}' if embedded else 'masquerade'}",
            *([] if embedded else [f"{from_host} masquerade"]),
            hook="nat hook postrouting priority 99",
        ),
    ]
    return maps + ("" if embedded else _wait_chain()) + "".join(chains)


def entry_chains(*, embedded: bool) -> str:
    """Renders the chains through which packets enter the table."""
    # What is still addressed to a Service after translation has no endpoint.
    unserved = (
        f"ip daddr {SERVICE_CIDR} ip daddr != {{ {API_IP}, {DNS_IP} }}"
        if embedded
        else f"ip daddr @{CLUSTER_IPS}"
    )
    chains = []
    for hook in ("prerouting", "output"):
        # A nat chain sees only a connection's first packet, and the host's own do not pass prerouting.
        wait = [f"ip daddr @{AFFINITY_IPS} jump wait"] if hook == "prerouting" and not embedded else []
        route = f"ip daddr @{CLUSTER_IPS} goto route"
        chains += [
            _chain(f"nat_{hook}", *wait, route, hook=f"nat hook {hook} priority -101"),
            _chain(f"filter_{hook}", f"{unserved} goto refuse", hook=f"filter hook {hook} priority -90"),
        ]
    if embedded:  # each lookup would leave a tracked flow behind, in a table of limited size
        chains += [
            _chain(f"raw_{hook}", f"ip {side} {DNS_IP} notrack", hook=f"filter hook {hook} priority -300")
            for hook, side in (("prerouting", "daddr"), ("output", "saddr"))
        ]
    return "".join(chains)


def _wait_chain() -> str:
    """Renders the chain that drops an unknown client's first packets, for their sender to repeat.

    A pod can connect before its kubelet reports its address. The kernel times the wait, so it ends even while
    the proxy is down. A client is an address on a link, which tells a new pod from the last at that address:

        owners    The first client to use a known pod's address. It never waits.
        claimed   The addresses that have an owner. The proxy takes one out when its pod goes.
        seen      Every other client, so that it waits only once.
        waiting   Those first seen in the last `WAIT_SECONDS`.

    Each set is written before the one that guards it, as another CPU may be between the two. If a set is
    full, its rule ends there and nothing is dropped.
    """
    client, known = "ip saddr . iif . ether saddr", f"ip saddr . ip saddr @{HAIRPINS}"
    dynamic = "flags dynamic, timeout; size 65535;"
    sets = {
        AFFINITY_IPS: "ipv4_addr;",
        CLAIMED: f"ipv4_addr; {dynamic}",
        **dict.fromkeys(("owners", "seen", "waiting"), f"ipv4_addr . iface_index . ether_addr; {dynamic}"),
    }
    own = f"update @owners {{ {client} timeout 2h }}"
    return "".join(f"add set ip {TABLE} {name} {{ type {kind} }}\n" for name, kind in sets.items()) + _chain(
        "wait",
        f"{known} ip saddr != @{CLAIMED} {own}",
        f"{known} {client} @owners {own} update @{CLAIMED} {{ ip saddr timeout 1h }} return",
        f"{client} != @seen update @waiting {{ {client} timeout {WAIT_SECONDS}s }}",
        f"update @seen {{ {client} timeout 1d }} {client} @waiting drop",
    )


def round_robin_block(round_robins: Sequence[RoundRobinChain]) -> str:
    """Each block has a map of its own, as the kernel reads a whole map for each rule that starts using it."""
    block, protocol = round_robins[0].block, round_robins[0].protocol.lower()
    # The map names its protocol, because nft 1.0.6 cannot read `th dport` back.
    text = f"add map ip {TABLE} {block} {{ typeof numgen inc mod 2 : ip daddr . {protocol} dport; }}\n"
    for round_robin in round_robins:
        slot = f"numgen inc mod {round_robin.size} offset {round_robin.offset}"
        text += _chain(round_robin.chain, f"meta l4proto {protocol} dnat ip to {slot} map @{block}")
    return text


def class_name(number: int) -> str:
    """A class's chain and its map share this name."""
    return f"class_{number}"


def fallback_name(class_: str) -> str:
    return f"{class_}_fallback"


def class_chain(name: str) -> str:
    """Renders a class's chain, which tries the round-robin chain twice, since a slot may be empty.

    If the tier is empty, or a connection on another CPU makes both tries miss, the fallback map decides.
    """
    lookup = f"{_FRONTEND} vmap @{name}"
    return (
        f"add map ip {TABLE} {name} {{ type {_FRONTEND_TYPE} : verdict; }}\n"
        f"add map ip {TABLE} {fallback_name(name)} {{ type {_FRONTEND_TYPE} : ipv4_addr . inet_service; }}\n"
    ) + _chain(name, lookup, lookup, f"{_HAS_PORTS} dnat ip to {_FRONTEND} map @{fallback_name(name)}")


def timeout_name(seconds: int) -> str:
    return f"remember_{seconds}"


def timeout_chain(seconds: int) -> str:
    """Renders the chain that records or refreshes a client's entry in the map `sticky`."""
    entry = f"ip saddr . {_FIRST_FRONTEND} timeout {seconds}s : ip daddr . th dport"
    return _chain(timeout_name(seconds), f"{_HAS_PORTS} update @{STICKY} {{ {entry} }}")


# Keys and values as the kernel holds them: each field padded to four bytes.


def pack_ip(ip: str) -> bytes:
    return bytes(map(int, ip.split(".")))


def unpack_ip(data: bytes) -> str:
    return ".".join(map(str, data))


def pack_frontend(frontend: Frontend) -> bytes:
    return struct.pack("!4sB3xH2x", pack_ip(frontend.ip), PROTOCOLS[frontend.protocol], frontend.port)


def pack_target(target: BackendAddress) -> bytes:
    return struct.pack("!4sH2x", pack_ip(target.ip), target.port)


def pack_slot(slot: int) -> bytes:
    return struct.pack("=I", slot)


def unpack_sticky(key: bytes, value: bytes) -> tuple[str, Frontend, BackendAddress]:
    client, ip, protocol, port, target_ip, target_port = struct.unpack("!4s4sB3xH2x4sH2x", key + value)
    frontend = Frontend(unpack_ip(ip), PROTOCOL_NAMES.get(protocol, ""), port)
    return unpack_ip(client), frontend, BackendAddress(unpack_ip(target_ip), target_port)
