"""Follows connections through the rendered table, and compares where they land with the documented rule."""

from collections import Counter
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from covey.api.affinity_annotations import Affinity
from covey.api.objects import Key
from covey.proxy import table_layout as layout
from covey.proxy.chain_pool import ChainPool
from covey.proxy.endpoint_choice import (
    NODE_NAME,
    NODE_ZONE,
    Backend,
    BackendAddress,
    EndpointChooser,
    TrafficPolicy,
)
from covey.proxy.service_ports import Frontend, ServicePort
from covey.proxy.table_elements import TableElements
from tests.proxy.test_endpoint_choice import (
    KEYS,
    sketch,
)


def plain_choice(policy, backends, client):
    """The documented steps, one by one."""
    if policy.node_local and client.get(NODE_NAME):
        backends = [b for b in backends if b.node == client[NODE_NAME]]
    ready = [b for b in backends if b.ready]
    usable = ready or [b for b in backends if b.draining]
    if policy.affinity:
        wanted = [client.get(key) for key in policy.affinity.keys]
        score = {
            b: sum(w is not None and w == v for w, v in zip(wanted, b.values, strict=True)) for b in usable
        }
        tier = []
        for level in sorted(set(score.values()), reverse=True):
            if len(tier) < policy.affinity.min_endpoints:
                tier += [b for b in usable if score[b] == level]
        usable = tier
    elif not policy.node_local:
        near = [b for b in ready if client.get(NODE_NAME) in b.for_nodes and all(r.for_nodes for r in ready)]
        zone = [b for b in ready if client.get(NODE_ZONE) in b.for_zones and all(r.for_zones for r in ready)]
        usable = near or zone or usable
    return sorted(b.target for b in usable)


class NftablesTracer:
    """Holds elements as the kernel does, and follows a connection through them."""

    def __init__(self):
        self.elements, self.text, self.turns = {}, "", {}

    def apply(self, update):
        self.text += "".join(update.scripts)
        for name, key, old, new in update.changes:
            assert self.elements.pop((name, key), None) == old
            assert f" {name} {{" in self.text, "no such map"
            assert not isinstance(new, str) or f"add chain ip covey {new}\n" in self.text
            if new is not None:
                self.elements[name, key] = new

    def connect(self, client, frontend):
        """The endpoint reached, or None if the connection is refused."""
        reached = self.run("route", layout.pack_ip(client), frontend)
        return None if reached == layout.pack_target(BackendAddress(frontend.ip, frontend.port)) else reached

    def run(self, chain, client, frontend):
        packed = layout.pack_frontend(frontend)
        for rule in self.text.split(f"add rule ip covey {chain} ")[1:]:
            found = inner = None
            match rule.partition("\n")[0].split():
                case ["goto", inner]:
                    pass
                case [_, side, *_, "vmap", name]:
                    inner = self.elements.get((name[1:], client if side == "saddr" else packed))
                case [_, _, protocol, *_, "mod", size, "offset", offset, "map", name]:
                    assert protocol == frontend.protocol.lower()
                    slot = next(self.turns.setdefault(chain, count())) % int(size) + int(offset)
                    found = self.elements.get((name[1:], layout.pack_slot(slot)))
                case [*_, "map", name]:
                    found = self.elements.get((name[1:], packed))
            if found := found or (inner and self.run(inner, client, frontend)):
                return found
        return None


VALUE = st.sampled_from([None, "a", "b"])


PLACE = st.sampled_from(["m", "n"])


HINTS = st.sampled_from([(), ("m",), ("m",), ("n",), ("n",)])


LABELS = st.fixed_dictionaries({**dict.fromkeys(KEYS, VALUE), NODE_NAME: PLACE, NODE_ZONE: PLACE})


CLIENT_IPS = ["10.1.0.1", "10.1.0.2", "10.1.0.3"]


@st.composite
def services(draw):
    keys = tuple(draw(st.lists(st.sampled_from(KEYS), unique=True)))
    affinity = Affinity(keys, draw(st.integers(1, 3))) if keys else None
    rest = st.tuples(
        st.booleans(), st.booleans(), PLACE, st.just(""), st.tuples(*[VALUE] * len(keys)), HINTS, HINTS
    )
    size = draw(st.sampled_from([0, 1, 2, 3, 5, 20]))
    backends = [Backend(BackendAddress(f"10.0.0.{n}", 80), *draw(rest)) for n in range(size)]
    return TrafficPolicy(affinity, draw(st.booleans()), draw(st.sampled_from([0, 5]))), backends


STEPS = st.one_of(
    st.tuples(st.just("service"), st.sampled_from([1, 2]), services() | services() | st.none()),
    st.tuples(st.just("client"), st.sampled_from(CLIENT_IPS), LABELS | LABELS | st.none()),
    st.tuples(st.just("client"), st.just("default"), LABELS),
)


def frontend_of(number):
    return Frontend(f"10.96.1.{number}", "TCP" if number % 2 else "UDP", 80)


def take_step(elements, kind, name, value):
    if name == "default":
        elements.set_default_client(value)
    elif kind == "client":
        elements.set_client(name, value)
    else:
        ports = [ServicePort("", frontend_of(name), value[1])] if value else []
        elements.set_service(Key("", str(name)), value[0] if value else TrafficPolicy(), ports)


@settings(max_examples=120)
@given(st.lists(st.lists(STEPS, min_size=1, max_size=4), min_size=2, max_size=6))
def test_rendered_rules_take_each_client_round_its_tier(rounds):
    elements, table, world = TableElements(embedded=True), NftablesTracer(), {}
    for steps in rounds:
        for kind, name, value in steps:
            take_step(elements, kind, name, value)
            world[name] = value
        table.apply(elements.update())
        for number in (1, 2):
            for ip in CLIENT_IPS:
                client = world.get(ip) or world.get("default", {})
                tier = plain_choice(*world[number], client) if world.get(number) else []
                seen = Counter(table.connect(ip, frontend_of(number)) for _ in range(len(tier) or 1))
                assert seen == Counter(map(layout.pack_target, tier) if tier else [None])
                if world.get(number):
                    assert list(EndpointChooser(*world[number]).tier(client)) == tier
    assert not elements.update().changes
    for name in world.keys() - {"default"}:
        take_step(elements, "client" if name in CLIENT_IPS else "service", name, None)
    table.apply(elements.update())
    assert not table.elements


@pytest.mark.parametrize("size", [8, 16, 64])
def test_no_two_gaps_in_a_round_robin_chain_touch(size):
    for endpoints in range(1, size + 1):
        slots = dict(layout.spread(range(endpoints), size))
        assert all(slot in slots or (slot + 1) % size in slots for slot in range(size))
        assert [slots[slot] for slot in sorted(slots)] == list(range(endpoints)) * (size // endpoints)


def test_elements_grow_with_label_sets_and_a_change_touches_only_its_service():
    elements, policy = TableElements(embedded=True), TrafficPolicy(Affinity(KEYS))
    for number in range(1, 101):
        take_step(elements, "service", number, (policy, sketch("a.. a.. b.. b..")))
    for number in range(200):
        elements.set_client(f"10.1.0.{number}", {"x": "ab"[number % 2], "name": str(number)})
    per_service = 3 * (8 + 2) + 1  # three tiers, of eight slots, a way in and a fallback; the address
    assert len(elements.update().changes) == 100 * per_service + 200 * 2

    take_step(elements, "service", 7, (policy, sketch("a..u a..u b.. b..")))
    update = elements.update()
    assert not update.scripts
    assert 0 < len(update.changes) <= 3 * (8 + 1)
    assert all(isinstance(change.new, bytes) for change in update.changes)


def test_a_nodes_table_lets_packets_in_only_once_every_other_chain_has_its_rules():
    pool = ChainPool(embedded=False)
    class_, round_robin = layout.class_name(pool.allocate_class()), pool.allocate_round_robin("TCP", 1)
    *earlier, last = map(layout.rules_by_chain, pool.finish_update()[0])
    assert last.keys() == {"nat_prerouting", "nat_output", "filter_prerouting", "filter_output"}
    assert {class_, round_robin.chain, "route"} <= set().union(*earlier)
    assert last.keys().isdisjoint(set().union(*earlier))
    assert pool.finish_update() == ([], [])
