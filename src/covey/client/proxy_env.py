"""Chooses an HTTP proxy from HTTPS_PROXY and NO_PROXY, like Go's `ProxyFromEnvironment`."""

from collections.abc import Mapping
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def proxy_for(url: str, environment: Mapping[str, str]) -> str | None:
    """The proxy's URL, or None to connect directly. Loopback is always direct, and NO_PROXY may list
    CIDRs."""

    def setting(name: str) -> str:
        return environment.get(name.upper()) or environment.get(name) or ""

    parts = urlsplit(url)
    host, port = parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)
    proxy = setting(f"{parts.scheme}_proxy")
    exceptions = setting("no_proxy").lower().replace(",", " ").split()
    if not proxy or is_loopback(host) or any(_matches_no_proxy(entry, host, port) for entry in exceptions):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _matches_no_proxy(entry: str, host: str, port: int) -> bool:
    try:
        return ip_address(host) in ip_network(entry, strict=False)
    except ValueError:
        domain = entry.removesuffix(f":{port}").removeprefix("*")
        return entry == "*" or host == domain or host.endswith(f".{domain.removeprefix('.')}")
