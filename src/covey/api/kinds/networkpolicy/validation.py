"""Validates NetworkPolicy objects."""

from ipaddress import ip_interface, ip_network

from covey.api.errors import FieldError
from covey.api.kinds.loader import Validation
from covey.api.objects import Obj
from covey.api.validation.formats import cidr_problem, port_problem
from covey.api.validation.metadata import validate_selector
from covey.api.validation.report import Report, items_with_paths

_TYPES = ("Ingress", "Egress")


def validate_network_policy(policy: Obj, _old: Obj | None, report: Report) -> None:
    spec = policy["spec"]
    validate_selector(spec["podSelector"], "spec.podSelector", report)
    for direction, peers in (("ingress", "from"), ("egress", "to")):
        for rule, path in items_with_paths(spec, direction, "spec"):
            for port, port_path in items_with_paths(rule, "ports", path):
                _validate_port(port, port_path, report)
            for peer, peer_path in items_with_paths(rule, peers, path):
                _validate_peer(peer, peer_path, report)
    if len(spec["policyTypes"]) > len(_TYPES):
        report.invalid("spec.policyTypes", spec["policyTypes"], "may not specify more than two policyTypes")
        return
    for kind, path in items_with_paths(spec, "policyTypes", "spec"):
        if kind not in _TYPES:
            report.add(FieldError.unsupported(path, kind, _TYPES))


def _validate_port(port: Obj, path: str, report: Report) -> None:
    report.check_enum(port, "protocol", path, ("TCP", "UDP", "SCTP"))
    report.check_optional(port, "port", path, port_problem)
    if "endPort" not in port:
        return
    first, last = port.get("port"), port["endPort"]
    if not isinstance(first, int):
        state = "not specified" if first is None else "non-numeric"
        report.invalid(f"{path}.endPort", last, f"may not be specified when `port` is {state}")
        return
    if last < first:
        report.invalid(f"{path}.endPort", first, "must be greater than or equal to `port`")
    report.check_optional(port, "endPort", path, port_problem)


def _validate_peer(peer: Obj, path: str, report: Report) -> None:
    for field in ("podSelector", "namespaceSelector"):
        validate_selector(peer.get(field, {}), f"{path}.{field}", report)
    if "ipBlock" in peer:
        _validate_block(peer["ipBlock"], f"{path}.ipBlock", report)
    if not peer:
        report.required(path, "must specify a peer")
    elif "ipBlock" in peer and len(peer) > 1:
        report.forbidden(path, "may not specify both ipBlock and another peer")


def _validate_block(block: Obj, path: str, report: Report) -> None:
    if not block.get("cidr"):
        report.required(f"{path}.cidr")
    elif _check_cidr(block["cidr"], f"{path}.cidr", report):
        whole = ip_network(block["cidr"], strict=False)
        for text, hole_path in items_with_paths(block, "except", path):
            if _check_cidr(text, hole_path, report):
                hole = ip_network(text, strict=False)
                if hole.network_address not in whole or hole.prefixlen <= whole.prefixlen:
                    report.invalid(hole_path, text, "must be a strict subset of `cidr`")


def _check_cidr(text: str, path: str, report: Report) -> bool:
    # Python would also take spaces, a zone, and a mask in place of the length.
    plain = text == text.strip() and "%" not in text and text.rpartition("/")[2].isdigit()
    if problem := cidr_problem(text if plain else ""):
        report.invalid(path, text, problem)
        return False
    given = ip_interface(text)
    if given.ip != given.network.network_address:
        meanings = f'"{given.network}" or "{given.ip}/{given.max_prefixlen}"'
        report.warn(path, f'CIDR value "{text}" is ambiguous in this context (should be {meanings}?)')
    return True


VALIDATION = Validation(validate_network_policy)
