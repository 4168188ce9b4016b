"""Computes the elements of the proxy's nftables maps from Services and clients, and what has changed."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from covey.api.objects import Key
from covey.proxy import table_layout as layout
from covey.proxy.chain_pool import ChainPool
from covey.proxy.endpoint_choice import BackendAddress, EndpointChooser, Tier, TopologyLabels, TrafficPolicy
from covey.proxy.service_ports import Frontend, ServicePort
from covey.proxy.table_layout import RoundRobinChain, pack_frontend, pack_ip, pack_slot, pack_target

#: An element's value: data, empty bytes in a set, or the name of a chain to jump to.
Value = bytes | str
_MapKey = tuple[str, bytes]  # a map and a key
_Elements = dict[_MapKey, Value]
_ClientClass = frozenset[tuple[str, str]]  # a client's values for the keys that any Service reads
_LabelValues = tuple[str | None, ...]  # its values for the keys that one Service reads


class ElementChange(NamedTuple):
    map: str
    key: bytes
    old: Value | None
    new: Value | None


class TableUpdate(NamedTuple):
    """The work of one sync, to be done in the order of these fields."""

    scripts: Sequence[str]
    maps_to_empty: Sequence[str]  # an earlier run may have left elements in them
    changes: Sequence[ElementChange]
    #: Some ClientIP affinity entries may now name an endpoint outside the client's tier.
    check_sticky: bool
    #: UDP flows to these may now lead to an endpoint that no longer serves.
    check_conntrack: frozenset[Frontend]


@dataclass(slots=True)
class _Service:
    policy: TrafficPolicy
    choosers: dict[Frontend, EndpointChooser]
    client_keys: frozenset[str]


@dataclass(slots=True)
class _Rendered:
    elements: _Elements = field(default_factory=dict)
    round_robins: dict[tuple[Frontend, _LabelValues | None], RoundRobinChain] = field(default_factory=dict)


class TableElements:
    """The desired contents of the table. Like kube-proxy's change trackers, it redoes only what changed.

    Clients that agree on every label that some Service reads form a class, and share their elements.
    """

    def __init__(self, *, embedded: bool) -> None:
        self.embedded = embedded
        self._chain_pool = ChainPool(embedded=embedded)
        self._default_client: TopologyLabels = {}
        self._services: dict[Key, _Service] = {}
        self._label_dependent: set[Key] = set()  # Services that read their clients' labels
        self._read_keys: Counter[str] = Counter()
        self._routes: dict[Frontend, tuple[Key, EndpointChooser, frozenset[BackendAddress]]] = {}
        self._clients: dict[str, TopologyLabels] = {}
        self._class_of: dict[str, _ClientClass] = {}
        self._class_sizes: Counter[_ClientClass] = Counter()
        self._class_numbers: dict[_ClientClass, int] = {}
        self._rendered: dict[Key | str, _Rendered] = {}
        self._dirty_services: set[Key] = set()
        self._dirty_clients: set[str] = set()
        self._sticky: set[Key] = set()
        self._check_sticky = True
        self._check_conntrack: set[Frontend] = set()
        self._keys_in_classes: frozenset[str] = frozenset()

    def set_default_client(self, labels: TopologyLabels) -> None:
        """Sets the labels of any client that is not a known pod."""
        if labels != self._default_client:
            self._default_client = labels
            self._dirty_services |= self._label_dependent
            self._dirty_clients.update(self._clients)
            self._check_sticky |= bool(self._sticky)

    def set_client(self, ip: str, labels: TopologyLabels | None) -> None:
        if labels == self._clients.get(ip):
            return
        if labels is None:
            del self._clients[ip]
        else:
            self._clients[ip] = labels
        self._dirty_clients.add(ip)

    def set_service(self, key: Key, policy: TrafficPolicy, ports: Sequence[ServicePort]) -> None:
        """Adds or replaces a Service. With no ports, it removes the Service."""
        before = self._remove_service(key)
        if ports:
            choosers = {port.frontend: EndpointChooser(policy, port.backends) for port in ports}
            client_keys = frozenset(label for chooser in choosers.values() for label in chooser.client_keys)
            self._services[key] = _Service(policy, choosers, client_keys)
            self._read_keys.update(client_keys)
            self._label_dependent.update([key] if client_keys else ())
            self._sticky.update([key] if policy.sticky_seconds else ())
        for _, frontend, backends in ports:
            chooser = self._services[key].choosers[frontend]
            of_udp = backends if frontend.protocol == "UDP" else ()
            serving = frozenset(backend.target for backend in of_udp if backend.ready or backend.draining)
            self._routes[frontend] = (key, chooser, serving)
            if before.pop(frontend, None) != serving and frontend.protocol == "UDP":
                self._check_conntrack.add(frontend)
        self._check_conntrack.update(frontend for frontend in before if frontend.protocol == "UDP")
        self._dirty_services.add(key)

    def update(self) -> TableUpdate:
        """Returns the changes since the last call."""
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
            ElementChange(*at, before.get(at), value)
            for at, value in after.items()
            if before.get(at) != value
        ]
        changes += [
            ElementChange(*at, value, None) for at, value in reversed(before.items()) if at not in after
        ]
        update = TableUpdate(
            *self._chain_pool.finish_update(), changes, self._check_sticky, frozenset(self._check_conntrack)
        )
        self._dirty_services, self._dirty_clients, self._check_conntrack = set(), set(), set()
        self._check_sticky = False
        return update

    def is_valid_sticky_entry(self, client: str, frontend: Frontend, target: BackendAddress) -> bool:
        key, chooser, _ = self._routes.get(frontend, (None, None, None))
        return (
            chooser is not None
            and key in self._sticky
            and target in chooser.tier(self._clients.get(client, self._default_client))
        )

    def is_valid_udp_flow(self, frontend: Frontend, target: BackendAddress) -> bool:
        """A flow keeps its endpoint for as long as that serves, even while it terminates."""
        return frontend in self._routes and target in self._routes[frontend][2]

    def serves(self, frontend: Frontend) -> bool:
        return frontend in self._routes

    @property
    def has_services(self) -> bool:
        return bool(self._services)

    @property
    def has_sticky_services(self) -> bool:
        return bool(self._sticky)

    def _remove_service(self, key: Key) -> dict[Frontend, frozenset[BackendAddress]]:
        service = self._services.pop(key, None)
        if service is None:
            return {}
        self._read_keys.subtract(service.client_keys)
        self._label_dependent.discard(key)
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
        default, touched = self._class_for(self._default_client), set()
        for ip in self._dirty_clients:
            old, new = (
                self._class_of.pop(ip, None),
                self._class_for(self._clients.get(ip, self._default_client)),
            )
            if old is not None:
                self._class_sizes[old] -= 1
                touched.add(old)
            if new != default:
                self._class_of[ip] = new
                self._class_sizes[new] += 1
                touched.add(new)
            self._check_sticky |= bool(self._sticky) and old != self._class_of.get(ip)
        for class_ in touched:
            if not self._class_sizes[class_]:
                del self._class_sizes[class_]
                self._chain_pool.release_class(self._class_numbers.pop(class_))
                self._dirty_services |= self._label_dependent
            elif class_ not in self._class_numbers:
                self._class_numbers[class_] = self._chain_pool.allocate_class()
                self._dirty_services |= self._label_dependent

    def _class_for(self, labels: TopologyLabels) -> _ClientClass:
        return frozenset((k, value) for k in self._keys_in_classes if (value := labels.get(k)) is not None)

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
            for values, tier, maps in self._tiers(frontend, chooser, old.round_robins):
                round_robin = old.round_robins.get((frontend, values))
                if round_robin and len(tier) <= round_robin.size:
                    del old.round_robins[frontend, values]
                else:
                    round_robin = self._chain_pool.allocate_round_robin(frontend.protocol, len(tier))
                new.round_robins[frontend, values] = round_robin
                for slot, target in layout.spread([pack_target(target) for target in tier], round_robin.size):
                    new.elements[round_robin.block, pack_slot(round_robin.offset + slot)] = target
                # An empty tier leaves the address as it is, which gets the connection refused.
                fallback = pack_target(tier[0] if tier else BackendAddress(frontend.ip, frontend.port))
                for name in maps:
                    new.elements[layout.fallback_name(name), packed] = fallback
                    new.elements[name, packed] = round_robin.chain
            if service and service.policy.sticky_seconds:
                new.elements[layout.TIMEOUTS, packed] = self._chain_pool.timeout_chain(
                    service.policy.sticky_seconds
                )
            new.elements[layout.CLUSTER_IPS, pack_ip(frontend.ip)] = b""
            if service and service.policy.affinity and not self.embedded:
                new.elements[layout.AFFINITY_IPS, pack_ip(frontend.ip)] = b""
        for round_robin in old.round_robins.values():
            self._chain_pool.release_round_robin(round_robin)
        return new

    def _tiers(
        self,
        frontend: Frontend,
        chooser: EndpointChooser,
        round_robins: Mapping[tuple[Frontend, _LabelValues | None], RoundRobinChain],
    ) -> Iterator[tuple[_LabelValues | None, Tier, list[str]]]:
        """Yields each tier that needs a round-robin chain, with the maps that lead to it.

        A tier keeps its chain for as long as it fits, so that a failover and a failback change only slots.
        """
        default = chooser.tier(self._default_client)
        if default or (frontend, None) in round_robins:
            yield None, default, [layout.SERVICES]
        maps_by_values: dict[_LabelValues, list[str]] = {}
        for class_, number in self._class_numbers.items() if chooser.client_keys else ():
            values = tuple(map(dict(class_).get, chooser.client_keys))
            maps_by_values.setdefault(values, []).append(layout.class_name(number))
        for values, maps in maps_by_values.items():
            tier, round_robin = (
                chooser.tier(dict(zip(chooser.client_keys, values, strict=True))),
                round_robins.get((frontend, values)),
            )
            if (tier is not default and tier != default) or (round_robin and len(tier) <= round_robin.size):
                yield values, tier, maps
