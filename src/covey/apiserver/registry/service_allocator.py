"""Allocates cluster IPs and node ports. Those in use are derived from stored Services, so none can leak."""

import random
from collections.abc import Collection
from ipaddress import IPv4Address, IPv4Network

from covey.api.errors import ApiError, FieldError, invalid
from covey.api.objects import Key, Obj, key_of, name_of
from covey.api.well_known import API_IP, DNS_IP, SERVICE_CIDR

API_SERVICE = Key("default", "kubernetes")
_NETWORK = IPv4Network(SERVICE_CIDR)
_ADDRESSES = range(int(_NETWORK.network_address) + 1, int(_NETWORK.broadcast_address))
_PORTS = range(30000, 32768)
_WITH_NODE_PORTS = ("NodePort", "LoadBalancer")
_IP_FIELDS = ("clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy")


class _Pool:
    """A range of values. As upstream, the lowest `static` ones are allocated last, as users ask for those."""

    def __init__(self, values: range, static: int, what: str) -> None:
        self.values = values
        self.owners: dict[int, Key] = {}
        self._bands = (values[static:], values[:static])
        self._what = what

    def pick(self, avoid: Collection[int] = ()) -> int:
        """Picks at random, which stays fast as the pool fills and rarely reuses a freed value."""
        for band in self._bands:
            for _ in range(32):
                if (value := random.choice(band)) not in self.owners and value not in avoid:
                    return value
            for value in band:
                if value not in self.owners and value not in avoid:
                    return value
        raise ApiError(f"Internal error occurred: failed to allocate a {self._what}: range is full")


def _address_of(spec: Obj) -> list[int]:
    ip = spec.get("clusterIP", "None")
    return [] if ip == "None" else [int(IPv4Address(ip))]


def _node_ports_of(spec: Obj) -> set[int]:
    ports = {port.get("nodePort") for port in spec.get("ports", ())} | {spec.get("healthCheckNodePort")}
    return {port for port in ports if port}


def _needs_health_port(spec: Obj) -> bool:
    return spec.get("type") == "LoadBalancer" and spec.get("externalTrafficPolicy") == "Local"


class ServiceAllocator:
    def __init__(self) -> None:
        self._addresses = _Pool(_ADDRESSES, 256, "serviceIP")
        self._ports = _Pool(_PORTS, 86, "nodePort")
        self._reserved = {int(IPv4Address(API_IP)): API_SERVICE, int(IPv4Address(DNS_IP)): Key("", "")}

    def on_service(self, old: Obj | None, new: Obj | None) -> None:
        for pool, held in ((self._addresses, _address_of), (self._ports, _node_ports_of)):
            for value in held(old["spec"]) if old else ():
                pool.owners.pop(value, None)
            if new:
                pool.owners.update(dict.fromkeys(held(new["spec"]), key_of(new)))

    def assign(self, service: Obj, old: Obj | None) -> Obj:
        """Returns the Service with its cluster IP and node ports. They are reserved once it is staged."""
        spec = dict(service.get("spec", {}))
        if old is not None:
            _keep_allocated_values(spec, old["spec"])
            if old["spec"].get("type") == "LoadBalancer" and spec.get("type") != "LoadBalancer":
                service = {**service, "status": {"loadBalancer": {}}}
        key = key_of(service)
        problem = None if spec.get("type") == "ExternalName" else self._assign_address(spec, key, old)
        if problem := problem or self._assign_ports(spec, key):
            raise invalid("", "Service", name_of(service), [problem])
        return {**service, "spec": spec}

    def _assign_address(self, spec: Obj, key: Key, old: Obj | None) -> FieldError | None:
        ip = spec.get("clusterIP", "")
        if not ip and spec.get("clusterIPs"):
            detail = "must be empty when `clusterIP` is not specified"
            return FieldError.invalid("spec.clusterIPs", spec["clusterIPs"], detail)
        headless_selectorless = ip == "None" and not spec.get("selector")
        if not headless_selectorless and "IPv6" in spec.get("ipFamilies", ()):
            position = spec["ipFamilies"].index("IPv6")
            return FieldError.invalid(
                f"spec.ipFamilies[{position}]", "IPv6", "not configured on this cluster"
            )
        if not headless_selectorless and spec.get("ipFamilyPolicy") == "RequireDualStack":
            detail = "this cluster is not configured for dual-stack services"
            return FieldError.invalid("spec.ipFamilyPolicy", "RequireDualStack", detail)
        if not ip:
            ip = str(IPv4Address(self._addresses.pick(self._reserved)))
        elif (
            ip != "None"
            and not (old and "clusterIP" in old["spec"])
            and (why := self._ip_unavailable_reason(ip, key))
        ):
            return FieldError.invalid("spec.clusterIPs", [ip], f"failed to allocate IP {ip}: {why}")
        spec["clusterIP"] = ip
        spec.setdefault("clusterIPs", [ip])
        policy = spec.setdefault(
            "ipFamilyPolicy", "RequireDualStack" if headless_selectorless else "SingleStack"
        )
        spec.setdefault(
            "ipFamilies", ["IPv4", "IPv6"] if headless_selectorless and policy != "SingleStack" else ["IPv4"]
        )
        return None

    def _ip_unavailable_reason(self, ip: str, key: Key) -> str | None:
        try:
            address = int(IPv4Address(ip))
        except ValueError:
            return "must be a valid IPv4 address"
        if address not in _ADDRESSES:
            return (
                f"the provided IP ({ip}) is not in the valid range. The range of valid IPs is {SERVICE_CIDR}"
            )
        owner = self._addresses.owners.get(address) or self._reserved.get(address, key)
        return None if owner == key else "provided IP is already allocated"

    def _assign_ports(self, spec: Obj, key: Key) -> FieldError | None:
        if spec.get("type") not in _WITH_NODE_PORTS:
            return None
        ports = spec.get("ports", [])
        asked = {f"spec.ports[{i}].nodePort": port.get("nodePort") for i, port in enumerate(ports)}
        for field, port in (asked | {"spec.healthCheckNodePort": spec.get("healthCheckNodePort")}).items():
            if port and port not in _PORTS:
                detail = "provided port is not in the valid range. The range of valid ports is 30000-32767"
                return FieldError.invalid(field, port, detail)
            if port and self._ports.owners.get(port, key) != key:
                return FieldError.invalid(field, port, "provided port is already allocated")
        taken = _node_ports_of(spec)
        if ports and spec.get("allocateLoadBalancerNodePorts", True):
            # Entries that differ only in protocol share a node port.
            shared = {port.get("port"): port["nodePort"] for port in ports if port.get("nodePort")}
            for port in ports:
                if port.get("port") not in shared:
                    taken.add(shared.setdefault(port.get("port"), self._ports.pick(taken)))
            spec["ports"] = [{**p, "nodePort": p.get("nodePort") or shared[p.get("port")]} for p in ports]
        if _needs_health_port(spec) and not spec.get("healthCheckNodePort"):
            spec["healthCheckNodePort"] = self._ports.pick(taken)
        return None


def _keep_allocated_values(spec: Obj, old: Obj) -> None:
    """Keeps allocated values that an update omits, and drops those that the new type does not use.

    Upstream's counterparts are patchAllocatedValues and dropTypeDependentFields.
    """
    kind, was = spec.get("type"), old.get("type")
    spec |= {
        name: old[name] for name in (*_IP_FIELDS, "healthCheckNodePort") if name in old and not spec.get(name)
    }
    internal = kind not in _WITH_NODE_PORTS and not spec.get("externalIPs")
    for unused, names in (
        (kind == "ExternalName" and was != kind, (*_IP_FIELDS, "internalTrafficPolicy")),
        (spec.get("clusterIP") != old.get("clusterIP"), ("clusterIPs",)),
        (not _needs_health_port(spec), ("healthCheckNodePort",)),
        (was == "LoadBalancer" and kind != was, ("allocateLoadBalancerNodePorts", "loadBalancerClass")),
        (internal, ("externalTrafficPolicy",)),
    ):
        for name in names if unused else ():
            if spec.get(name) == old.get(name):  # a value that the update changed is left for validation
                spec.pop(name, None)
    if was in _WITH_NODE_PORTS and "ports" in spec:
        spec["ports"] = _keep_node_ports(spec, old)


def _keep_node_ports(spec: Obj, old: Obj) -> list[Obj]:
    ports: list[Obj] = spec["ports"]
    named = _node_ports_of(spec)
    if spec.get("type") not in _WITH_NODE_PORTS:
        if not named <= _node_ports_of(old):
            return ports
        return [{name: value for name, value in port.items() if name != "nodePort"} for port in ports]
    if not spec.get("allocateLoadBalancerNodePorts", True):
        return ports
    before = {
        p.get("name"): p["nodePort"] for p in old.get("ports", ()) if p.get("nodePort", 0) not in {0, *named}
    }
    return [{"nodePort": before[p.get("name")], **p} if p.get("name") in before else p for p in ports]
