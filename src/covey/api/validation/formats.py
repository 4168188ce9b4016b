"""Validates the syntax of keys, paths, ports and addresses. Each function returns the error, or None."""

import re
from functools import lru_cache
from ipaddress import ip_address, ip_network

from covey.api.name_syntax import dns_label_problem

_CONFIG_KEY = re.compile(r"[-._a-zA-Z0-9]+")
_VARIABLE = re.compile(r"[ -<>-~]+")
_PORT_NAME = re.compile(r"(?=.*[a-z])[a-z0-9]+(-[a-z0-9]+)*")
_SYSCTL = re.compile(r"[a-z0-9][-_a-z0-9]*([./][a-z0-9][-_a-z0-9]*)*")
_LONGEST_IP = 45
_HEADER = re.compile(r"[-A-Za-z0-9]+")


def dns1035_label_problem(name: str) -> str | None:
    if len(name) > 63 or (name[:1].isalpha() and not dns_label_problem(name)):
        return dns_label_problem(name)
    return (
        "a DNS-1035 label must consist of lower case alphanumeric characters or '-', "
        "start with an alphabetic character, and end with an alphanumeric character"
    )


def path_segment_problem(name: str) -> str | None:
    if name in (".", ".."):
        return f"may not be '{name}'"
    return next((f"may not contain {mark!r}" for mark in "/%\0" if mark in name), None)


def config_key_problem(key: str) -> str | None:
    """Checks a ConfigMap or Secret key, which becomes a file name beside its volume's `..data` link."""
    if len(key) > 253:
        return "must be no more than 253 characters"
    if not _CONFIG_KEY.fullmatch(key):
        return "a valid config key must consist of alphanumeric characters, '-', '_' or '.'"
    if key in (".", ".."):
        return f"must not be '{key}'"
    return "must not start with '..'" if key.startswith("..") else None


def variable_name_problem(name: str) -> str | None:
    rule = "a valid environment variable name must consist only of printable ASCII characters other than '='"
    return None if _VARIABLE.fullmatch(name) else rule


def nul_problem(text: str) -> str | None:
    """Refuses NUL, which the kernel accepts in no path or argument."""
    return "must not contain a NUL character" if "\0" in text else None


def backstep_problem(path: str) -> str | None:
    return "must not contain '..'" if ".." in path.split("/") else nul_problem(path)


def descending_path_problem(path: str) -> str | None:
    return "must be a relative path" if path.startswith("/") else backstep_problem(path)


def projected_path_problem(path: str) -> str | None:
    return descending_path_problem(path) or ("must not start with '..'" if path.startswith("..") else None)


def port_name_problem(name: str) -> str | None:
    if len(name) > 15:
        return "must be no more than 15 characters"
    rule = (
        "must contain only alpha-numeric characters (a-z, 0-9) and inner hyphens (-), and at least one letter"
    )
    return None if _PORT_NAME.fullmatch(name) else rule


def port_problem(port: int | str) -> str | None:
    if isinstance(port, str):
        return port_name_problem(port)
    return None if 1 <= port <= 65535 else "must be between 1 and 65535, inclusive"


def header_name_problem(name: str) -> str | None:
    return (
        None
        if _HEADER.fullmatch(name)
        else "a valid HTTP header must consist of alphanumeric characters or '-'"
    )


def sysctl_problem(name: str) -> str | None:
    is_valid = len(name) <= 253 and _SYSCTL.fullmatch(name)
    return None if is_valid else "must be a kernel parameter's name, such as net.core.somaxconn"


def ip_problem(text: str) -> str | None:
    try:
        ip_address(text.replace("%", "?"))  # Python would take what follows % as a zone
    except ValueError:
        return "must be a valid IP address, (e.g. 10.9.8.7 or 2001:db8::ffff)"
    return None


def endpoint_ip_problem(text: str) -> str | None:
    """Refuses loopback, link-local and unspecified addresses, as upstream's ValidateEndpointIP does."""
    return _special_ip_problem(text) if len(text) <= _LONGEST_IP else ip_problem(text)


@lru_cache(maxsize=8192)  # an Endpoints object is rewritten whole for each pod that changes
def _special_ip_problem(text: str) -> str | None:
    if problem := ip_problem(text):
        return problem
    address = ip_address(text)
    address = getattr(address, "ipv4_mapped", None) or address
    if address.is_unspecified:
        return f"may not be unspecified ({text})"
    if address.is_loopback:
        return "may not be in the loopback range (127.0.0.0/8, ::1/128)"
    if address.is_link_local:
        return "may not be in the link-local range (169.254.0.0/16, fe80::/10)"
    if address.packed.startswith(b"\xe0\0\0" if address.version == 4 else b"\xff\x02"):
        return "may not be in the link-local multicast range (224.0.0.0/24, ff02::/10)"
    return None


def cidr_problem(text: str) -> str | None:
    try:
        ip_network(text.strip() if "/" in text else "", strict=False)
    except ValueError:
        return "must be a valid CIDR value, (e.g. 10.9.8.0/24 or 2001:db8::/64)"
    return None
