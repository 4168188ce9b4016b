"""Kubernetes' CEL libraries: lists, regular expressions, URLs, quantities, addresses, versions and formats.

The CEL library has no opaque types, so a value of one is a map whose only key names the type.
"""

import ipaddress
import re
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any
from urllib.parse import SplitResult, parse_qs, quote, urlsplit

from covey.api.name_syntax import (
    dns_label_problem,
    dns_subdomain_problem,
    label_key_problem,
    label_value_problem,
)
from covey.api.quantities import parse_quantity
from covey.api.validation.formats import dns1035_label_problem
from covey.api.validation.patterns import find_all
from covey.api.validation.schema_constraints import has_format

#: Each is `result name(parameters)`, and a leading dot makes the first parameter the receiver.
Library = dict[str, Callable[..., Any]]

_NUMBER = "(0|[1-9][0-9]*)"
_SEMVER = re.compile(rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-([0-9A-Za-z.-]+))?(?:\+[0-9A-Za-z.-]+)?")


def _parses(parse: Callable[..., object]) -> Callable[..., bool]:
    def check(*arguments: Any) -> bool:
        try:
            parse(*arguments)
        except ValueError:
            return False
        return True

    return check


def _index_of(items: list[Any], item: Any) -> int:
    return items.index(item) if item in items else -1


def _last_index_of(items: list[Any], item: Any) -> int:
    return len(items) - 1 - items[::-1].index(item) if item in items else -1


_LISTS: Library = {
    "bool .isSorted(list)": lambda items: items == sorted(items),
    "dyn .sum(list)": lambda items: sum(items[1:], items[0]) if items else 0,
    "dyn .min(list)": min,
    "dyn .max(list)": max,
    "int .indexOf(list, dyn)": _index_of,
    "int .lastIndexOf(list, dyn)": _last_index_of,
    "string .find(string, string)": lambda text, pattern: "".join(find_all(pattern, text, 1)),
    "list .findAll(string, string)": lambda text, pattern: find_all(pattern, text, -1),
    "list .findAll(string, string, int)": lambda text, pattern, most: find_all(pattern, text, most),
}


def _split_url(text: str) -> SplitResult:
    parts = urlsplit(text)
    if not (parts.scheme or text.startswith("/")) or " " in parts.netloc or not text.isprintable():
        raise ValueError(f"URL parse error during conversion from string: {text!r}")
    parts.port  # noqa: B018  (raises ValueError)
    return parts


def _url_part(part: Callable[[SplitResult], Any]) -> Callable[[Any], Any]:
    return lambda url: part(urlsplit(url["url"]))


_URLS: Library = {
    "map url(string)": lambda text: {"url": _split_url(text).geturl()},
    "bool isURL(string)": _parses(_split_url),
    "string .getScheme(map)": _url_part(lambda url: url.scheme),
    "string .getHost(map)": _url_part(lambda url: url.netloc.rpartition("@")[2]),
    "string .getHostname(map)": _url_part(lambda url: url.hostname or ""),
    "string .getPort(map)": _url_part(lambda url: "" if url.port is None else str(url.port)),
    "string .getEscapedPath(map)": _url_part(lambda url: quote(url.path, safe="/%:@!$&'()*+,;=")),
    "map .getQuery(map)": _url_part(lambda url: parse_qs(url.query, keep_blank_values=True)),
}


def _amount(value: Any) -> Fraction:
    return Fraction(value if isinstance(value, int) else value["quantity"])


def _is_integer(value: Any) -> bool:
    return _amount(value).denominator == 1 and abs(_amount(value)) < 2**63


def _as_integer(value: Any) -> int:
    if not _is_integer(value):
        raise ValueError("cannot convert value to integer")
    return int(_amount(value))


def _semver(text: str, normalize: bool = False) -> dict[str, str]:
    if normalize:
        core, suffix = re.split(r"(?=[-+]|$)", text.removeprefix("v"), maxsplit=1)
        numbers = [str(int(each)) for each in core.split(".")]
        text = ".".join(numbers + ["0"] * (3 - len(numbers))) + suffix
    if not _SEMVER.fullmatch(text):
        raise ValueError(f"{text!r} is not a semantic version")
    return {"semver": text.partition("+")[0]}


def _rank(value: Any) -> Any:
    """What a quantity or a version is ordered by."""
    if "quantity" in value:
        return _amount(value)
    core, _, pre_release = value["semver"].partition("-")
    parts = [(0, int(each), "") if each.isdigit() else (1, 0, each) for each in pre_release.split(".")]
    return *map(int, core.split(".")), not pre_release, parts


_ORDERED: Library = {
    "map quantity(string)": lambda text: {"quantity": str(parse_quantity(text))},
    "bool isQuantity(string)": _parses(parse_quantity),
    "bool .isInteger(map)": _is_integer,
    "int .asInteger(map)": _as_integer,
    "double .asApproximateFloat(map)": lambda value: float(_amount(value)),
    "int sign(map)": lambda value: (_amount(value) > 0) - (_amount(value) < 0),
    "map .add(map, dyn)": lambda a, b: {"quantity": str(_amount(a) + _amount(b))},
    "map .sub(map, dyn)": lambda a, b: {"quantity": str(_amount(a) - _amount(b))},
    "map semver(string)": _semver,
    "map semver(string, bool)": _semver,
    "bool isSemver(string)": _parses(_semver),
    "bool isSemver(string, bool)": _parses(_semver),
    "int .major(map)": lambda version: _rank(version)[0],
    "int .minor(map)": lambda version: _rank(version)[1],
    "int .patch(map)": lambda version: _rank(version)[2],
    "bool .isLessThan(map, map)": lambda a, b: _rank(a) < _rank(b),
    "bool .isGreaterThan(map, map)": lambda a, b: _rank(a) > _rank(b),
    "int .compareTo(map, map)": lambda a, b: (_rank(a) > _rank(b)) - (_rank(a) < _rank(b)),
}


def _ip(value: Any) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    address = ipaddress.ip_address(value if isinstance(value, str) else value["ip"])
    if isinstance(address, ipaddress.IPv6Address) and (address.scope_id or address.ipv4_mapped):
        raise ValueError(f"IP address {address} has a zone, or is IPv4-mapped")
    return address


def _cidr(value: Any) -> ipaddress.IPv4Interface | ipaddress.IPv6Interface:
    text = value if isinstance(value, str) else value["cidr"]
    address, _, length = text.partition("/")
    return ipaddress.ip_interface(f"{_ip(address)}/{int(length)}")


def _contains_cidr(outer: Any, inner: Any) -> bool:
    a, b = _cidr(outer).network, _cidr(inner).network
    return a.prefixlen <= b.prefixlen and b.network_address in a


def _is_global_unicast(value: Any) -> bool:
    ip = _ip(value)
    special = ip.is_unspecified or ip.is_loopback or ip.is_multicast or ip.is_link_local
    return not special and str(ip) != "255.255.255.255"


def _is_link_local_multicast(value: Any) -> bool:
    packed = _ip(value).packed
    return packed[:3] == b"\xe0\0\0" if len(packed) == 4 else packed[0] == 0xFF and packed[1] & 0xF == 2


_ADDRESSES: Library = {
    "map ip(string)": lambda text: {"ip": str(_ip(text))},
    "bool isIP(string)": _parses(_ip),
    "bool ip.isCanonical(string)": lambda text: str(_ip(text)) == text,
    "int .family(map)": lambda value: _ip(value).version,
    "bool .isUnspecified(map)": lambda value: _ip(value).is_unspecified,
    "bool .isLoopback(map)": lambda value: _ip(value).is_loopback,
    "bool .isLinkLocalUnicast(map)": lambda value: _ip(value).is_link_local,
    "bool .isLinkLocalMulticast(map)": _is_link_local_multicast,
    "bool .isGlobalUnicast(map)": _is_global_unicast,
    "map cidr(string)": lambda text: {"cidr": str(_cidr(text))},
    "bool isCIDR(string)": _parses(_cidr),
    "bool .containsIP(map, dyn)": lambda network, address: _ip(address) in _cidr(network).network,
    "bool .containsCIDR(map, dyn)": _contains_cidr,
    "map .ip(map)": lambda network: {"ip": str(_cidr(network).ip)},
    "map .masked(map)": lambda network: {"cidr": str(_cidr(network).network)},
    "int .prefixLength(map)": lambda network: _cidr(network).network.prefixlen,
    "string string(map)": lambda value: value.get("ip") or value["cidr"],
}


def _formats() -> Iterator[tuple[str, Callable[[str], str | None]]]:
    names = {
        "dns1123Label": dns_label_problem,
        "dns1123Subdomain": dns_subdomain_problem,
        "dns1035Label": dns1035_label_problem,
    }
    for name, problem in names.items():
        yield name, problem
        yield f"{name}Prefix", lambda text, problem=problem: problem(re.sub("(?<=.)-$", "a", text))  # type: ignore[misc]
    yield "qualifiedName", label_key_problem
    yield "labelValue", label_value_problem
    yield "uri", lambda text: None if _parses(_split_url)(text) else "invalid URI"
    for name, format_ in {"uuid": "uuid", "byte": "byte", "date": "date", "datetime": "date-time"}.items():
        yield name, lambda text, format_=format_: None if has_format(format_, text) else f"invalid {format_}"  # type: ignore[misc]


_FORMAT_PROBLEMS = dict(_formats())
_FORMATS: Library = {
    **{f"map format.{name}()": lambda name=name: {"format": name} for name in _FORMAT_PROBLEMS},
    "list format.named(string)": lambda name: [{"format": name}] if name in _FORMAT_PROBLEMS else [],
    "list .validate(map, string)": lambda named, text: (
        [[problem]] if (problem := _FORMAT_PROBLEMS[named["format"]](text)) else []
    ),
}

FUNCTIONS = _LISTS | _URLS | _ORDERED | _ADDRESSES | _FORMATS
