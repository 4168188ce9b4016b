"""The addresses of sides as nftables sets."""

from collections.abc import Iterable, Mapping

from covey.faults.sides import Direction
from covey.faults.target import Target

#: Addresses, by the name of their set.
Sets = Mapping[str, set[str]]

#: The set that pairs with itself each address that is on both sides of a fault.
_OWN = "own"
#: Matches what such a pod sends to itself through a Service.
TO_ITSELF = f"ip saddr . ip daddr @{_OWN}"


def side_sets(
    addresses: Mapping[Target, set[str]], pairs: Iterable[Direction]
) -> tuple[dict[Target, str], Sets]:
    """Returns the name of each side's set, and every set."""
    names = {side: f"side{number}" for number, side in enumerate(addresses)}
    sets = {name: addresses[side] for side, name in names.items()}
    return names, {**sets, _OWN: set().union(*(addresses[a] & addresses[b] for a, b in pairs))}


def render_table(table: str, sets: Sets, chains: str) -> str:
    """One transaction that replaces the table, or with no chains removes it."""
    script = f"add table ip {table}\ndelete table ip {table}\n"
    if not chains:
        return script
    types = {name: "ipv4_addr . ipv4_addr" if name == _OWN else "ipv4_addr" for name in sets}
    declarations = "".join(f"set {name} {{ type {types[name]}; }}\n" for name in sets)
    return f"{script}table ip {table} {{\n{declarations}{chains}}}\n{render_changes(table, {}, sets)}"


def render_changes(table: str, before: Sets, after: Sets) -> str:
    script = ""
    for name, wanted in after.items():
        present = before.get(name, set())
        for verb, changed in (("delete", present - wanted), ("add", wanted - present)):
            if changed:
                elements = (f"{ip} . {ip}" if name == _OWN else ip for ip in sorted(changed))
                script += f"{verb} element ip {table} {name} {{ {', '.join(elements)} }}\n"
    return script


def render_chain(name: str, hook: str, rules: Iterable[str]) -> str:
    return "\n".join([f"chain {name} {{", f"type {hook};", *rules, "}\n"])
