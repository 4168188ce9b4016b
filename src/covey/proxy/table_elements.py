"""Turns Services and clients into the elements of the proxy's maps, a change at a time."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from covey.api.objects import Key
from covey.proxy import table_layout as layout
from covey.proxy.chain_pool import Stock
from covey.proxy.endpoint_choice import Chooser, Policy, Target, Tier, Traits
from covey.proxy.service_ports import Frontend, ServicePort
from covey.proxy.table_layout import Wheel, pack_frontend, pack_ip, pack_slot, pack_target

#: Data; nothing, in a set; or the name of a chain to jump to.
Value = bytes | str
_Place = tuple[str, bytes]  # a map and a key
_Elements = dict[_Place, Value]
_Class = frozenset[tuple[str, str]]  # a client's values for the keys that any Service reads
_View = tuple[str | None, ...]  # its values for the keys that one Service reads


class Change(NamedTuple):
    map: str
    key: bytes
    old: Value | None
    new: Value | None


class Update(NamedTuple):
    """Apply in this order."""

    scripts: Sequence[str]
    maps_to_empty: Sequence[str]  # an earlier run may have left elements in them
    changes: Sequence[Change]
    #: Remembered clients may now be stuck to the wrong endpoint.
    check_sticky: bool
    #: UDP flows to these may now lead to an endpoint that is out of use.
    check_flows: frozenset[Frontend]


@dataclass(slots=True)
class _Service:
    policy: Policy
    choosers: dict[Frontend, Chooser]
    needs: frozenset[str]


@dataclass(slots=True)
class _Rendered:
    elements: _Elements = field(default_factory=dict)
    wheels: dict[tuple[Frontend, _View | None], Wheel] = field(default_factory=dict)


class Rules:
    def __init__(self, *, embedded: bool) -> None:
        self._stock = Stock(embedded=embedded)
        self._stranger: Traits = {}
        self._services: dict[Key, _Service] = {}
        self._selective: set[Key] = set()  # Services that read their clients' traits
        self._read_keys: Counter[str] = Counter()
        self._routes: dict[Frontend, tuple[Key, Chooser, frozenset[Target]]] = {}
        self._clients: dict[str, Traits] = {}
        self._class_of: dict[str, _Class] = {}
        self._class_sizes: Counter[_Class] = Counter()
        self._class_numbers: dict[_Class, int] = {}
        self._rendered: dict[Key | str, _Rendered] = {}
        self._dirty_services: set[Key] = set()
        self._dirty_clients: set[str] = set()
        self._sticky: set[Key] = set()
        self._check_sticky = True
        self._check_flows: set[Frontend] = set()
        self._keys_in_classes: frozenset[str] = frozenset()

    def set_stranger(self, traits: Traits) -> None:
        """What to assume of a client that is no known pod."""
        if traits != self._stranger:
            self._stranger = traits
            self._dirty_services |= self._selective
            self._dirty_clients.update(self._clients)
            self._check_sticky |= bool(self._sticky)

    def set_client(self, ip: str, traits: Traits | None) -> None:
        if traits == self._clients.get(ip):
            return
        if traits is None:
            del self._clients[ip]
        else:
            self._clients[ip] = traits
        self._dirty_clients.add(ip)

    def set_service(self, key: Key, policy: Policy, ports: Sequence[ServicePort]) -> None:
        """No ports removes it."""
        before = self._remove_service(key)
        if ports:
            choosers = {port.frontend: Chooser(policy, port.backends) for port in ports}
            needs = frozenset(need for chooser in choosers.values() for need in chooser.needs)
            self._services[key] = _Service(policy, choosers, needs)
            self._read_keys.update(needs)
            self._selective.update([key] if needs else ())
            self._sticky.update([key] if policy.sticky_seconds else ())
        for _, frontend, backends in ports:
            chooser = self._services[key].choosers[frontend]
            in_use = chooser.in_use() if frontend.protocol == "UDP" and backends else frozenset()
            self._routes[frontend] = (key, chooser, in_use)
            if before.pop(frontend, None) != in_use and frontend.protocol == "UDP":
                self._check_flows.add(frontend)
        self._check_flows.update(frontend for frontend in before if frontend.protocol == "UDP")
        self._dirty_services.add(key)

    def update(self) -> Update:
        """What brings the kernel from the last update to now."""
        before: _Elements = {}
        after: _Elements = {}
        self._classify_clients()
        owners: list[Key | str] = [*self._dirty_services, *self._dirty_clients]
        for owner in owners:
            old = self._rendered.pop(owner, None) or _Rendered()
            new = self._render_service(owner, old) if isinstance(owner, Key) else self._render_client(owner)
            if new.elements:
                self._rendered[owner] = new
            before |= old.elements
            after |= new.elements
        # Additions come first, slots ahead of what leads to them; removals in the opposite order.
        changes = [
            Change(*at, before.get(at), value) for at, value in after.items() if before.get(at) != value
        ]
        changes += [Change(*at, value, None) for at, value in reversed(before.items()) if at not in after]
        update = Update(*self._stock.close_round(), changes, self._check_sticky, frozenset(self._check_flows))
        self._dirty_services, self._dirty_clients, self._check_flows = set(), set(), set()
        self._check_sticky = False
        return update

    def may_stick(self, client: str, frontend: Frontend, target: Target) -> bool:
        key, chooser, _ = self._routes.get(frontend, (None, None, None))
        return (
            chooser is not None
            and key in self._sticky
            and target in chooser.tier(self._clients.get(client, self._stranger))
        )

    def may_flow(self, frontend: Frontend, target: Target) -> bool:
        """For UDP. A flow keeps its endpoint when labels change, but not when the endpoint drops out."""
        return frontend in self._routes and target in self._routes[frontend][2]

    def serves(self, frontend: Frontend) -> bool:
        return frontend in self._routes

    @property
    def has_services(self) -> bool:
        return bool(self._services)

    @property
    def has_sticky_services(self) -> bool:
        return bool(self._sticky)

    def _remove_service(self, key: Key) -> dict[Frontend, frozenset[Target]]:
        service = self._services.pop(key, None)
        if service is None:
            return {}
        self._read_keys.subtract(service.needs)
        self._selective.discard(key)
        self._check_sticky |= key in self._sticky
        self._sticky.discard(key)
        # Another Service may already have taken over the address.
        still_ours = [f for f in service.choosers if f in self._routes and self._routes[f][0] == key]
        return {frontend: self._routes.pop(frontend)[2] for frontend in still_ours}

    def _classify_clients(self) -> None:
        self._read_keys = +self._read_keys
        if self._read_keys.keys() != self._keys_in_classes:
            self._keys_in_classes = frozenset(self._read_keys)
            self._dirty_clients.update(self._clients)
        ordinary, touched = self._class_for(self._stranger), set()
        for ip in self._dirty_clients:
            old, new = self._class_of.pop(ip, None), self._class_for(self._clients.get(ip, self._stranger))
            if old is not None:
                self._class_sizes[old] -= 1
                touched.add(old)
            if new != ordinary:
                self._class_of[ip] = new
                self._class_sizes[new] += 1
                touched.add(new)
            self._check_sticky |= bool(self._sticky) and old != self._class_of.get(ip)
        for class_ in touched:
            if not self._class_sizes[class_]:
                del self._class_sizes[class_]
                self._stock.return_class(self._class_numbers.pop(class_))
                self._dirty_services |= self._selective
            elif class_ not in self._class_numbers:
                self._class_numbers[class_] = self._stock.client_class()
                self._dirty_services |= self._selective

    def _class_for(self, traits: Traits) -> _Class:
        return frozenset((k, value) for k in self._keys_in_classes if (value := traits.get(k)) is not None)

    def _render_client(self, ip: str) -> _Rendered:
        rendered, packed = _Rendered(), pack_ip(ip)
        if ip in self._clients:
            rendered.elements[layout.HAIRPINS, packed + packed] = b""
        if ip in self._class_of:
            rendered.elements[layout.CLIENTS, packed] = layout.class_name(
                self._class_numbers[self._class_of[ip]]
            )
        return rendered

    def _render_service(self, key: Key, old: _Rendered) -> _Rendered:
        new, service = _Rendered(), self._services.get(key)
        for frontend, chooser in service.choosers.items() if service else ():
            packed = pack_frontend(frontend)
            for view, tier, maps in self._tiers(frontend, chooser, old.wheels):
                wheel = old.wheels.get((frontend, view))
                if wheel and len(tier) <= wheel.size:
                    del old.wheels[frontend, view]
                else:
                    wheel = self._stock.wheel(frontend.protocol, len(tier))
                new.wheels[frontend, view] = wheel
                for slot, target in layout.spread([pack_target(target) for target in tier], wheel.size):
                    new.elements[wheel.block, pack_slot(wheel.offset + slot)] = target
                # An empty tier leaves the address as it is, which gets the connection refused.
                fallback = pack_target(tier[0] if tier else Target(frontend.ip, frontend.port))
                for name in maps:
                    new.elements[layout.fallback_name(name), packed] = fallback
                    new.elements[name, packed] = wheel.chain
            if service and service.policy.sticky_seconds:
                new.elements[layout.TIMEOUTS, packed] = self._stock.timeout(service.policy.sticky_seconds)
            new.elements[layout.CLUSTER_IPS, pack_ip(frontend.ip)] = b""
        for wheel in old.wheels.values():
            self._stock.return_wheel(wheel)
        return new

    def _tiers(
        self, frontend: Frontend, chooser: Chooser, wheels: Mapping[tuple[Frontend, _View | None], Wheel]
    ) -> Iterator[tuple[_View | None, Tier, list[str]]]:
        """Each tier that needs a wheel, and the maps that lead to it. One that has a wheel keeps it while
        it fits, so that a failover and its return change only slots."""
        ordinary = chooser.tier(self._stranger)
        if ordinary or (frontend, None) in wheels:
            yield None, ordinary, [layout.SERVICES]
        maps_by_view: dict[_View, list[str]] = {}
        for class_, number in self._class_numbers.items() if chooser.needs else ():
            view = tuple(map(dict(class_).get, chooser.needs))
            maps_by_view.setdefault(view, []).append(layout.class_name(number))
        for view, maps in maps_by_view.items():
            tier, wheel = (
                chooser.tier(dict(zip(chooser.needs, view, strict=True))),
                wheels.get((frontend, view)),
            )
            if (tier is not ordinary and tier != ordinary) or (wheel and len(tier) <= wheel.size):
                yield view, tier, maps
