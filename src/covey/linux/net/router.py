"""The cluster's network: one router namespace, and a routed veth pair to each pod's namespace."""

import errno
import os
import socket
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

from covey.api.well_known import API_IP, DNS_IP, POD_CIDR, ROUTER_IP, SERVICE_CIDR
from covey.linux.net.netlink import LOOPBACK, Netlink
from covey.linux.net.network_thread import NetworkThread
from covey.linux.syscalls import Namespace, setns, unshare

_T = TypeVar("_T")
_ROUTER_MAC = b"\xee" * 6
_UNPLUGGED_MAC = b"\xde" * 6
_SPARE_LINKS = 128
# A new namespace copies some of these from the host, so each is set even where it is the default.
_ROUTER_SYSCTLS = {
    "ipv4/ip_forward": 1,
    "ipv4/icmp_ratelimit": 0,  # or "unreachable" turns into a timeout
    # Or a reply outside the window is INVALID, is not translated back, and causes a reset.
    "netfilter/nf_conntrack_tcp_be_liberal": 1,
    **{
        f"ipv4/conf/{which}/{name}": 0
        for which in ("all", "default")
        for name in ("rp_filter", "send_redirects")
    },
    "ipv6/conf/default/disable_ipv6": 1,
}
_POD_SYSCTLS = {
    "ipv4/ip_unprivileged_port_start": 0,
    "ipv4/ping_group_range": "0 0",
    "ipv6/conf/default/disable_ipv6": 1,  # loopback keeps ::1
}


def _write_sysctls(settings: dict[str, Any]) -> None:
    for name, value in settings.items():
        with suppress(FileNotFoundError):  # a kernel without IPv6
            Path("/proc/sys/net", name).write_text(str(value))


def _open_current_namespace() -> int:
    return os.open("/proc/thread-self/ns/net", os.O_RDONLY | os.O_CLOEXEC)


def route_through(netlink: Netlink, name: str, ip: str) -> None:
    """Sets up a pod's end of its veth pair, as the default route of the calling thread's namespace."""
    link = socket.if_nametoindex(name)
    netlink.set_up(LOOPBACK)
    netlink.set_up(link)
    netlink.add_address(link, ip)
    netlink.add_neighbour(link, ROUTER_IP, _ROUTER_MAC)
    netlink.add_route("0.0.0.0/0", link, via=ROUTER_IP)


class Router:
    def __init__(self) -> None:
        """Use `start`, from inside the cluster's user namespace."""
        self.thread = NetworkThread.isolated()
        self._link_numbers = count()
        #: The router's end of the newest veth pair of each address.
        self._links: dict[str, int] = {}
        self._prune_links_at = _SPARE_LINKS
        self._networks: dict[str, PodNetwork] = {}
        self._silenced: set[str] = set()
        self._silence_rules: list[Callable[[str], bool]] = []
        self._detach_handlers: list[Callable[[PodNetwork], None]] = []
        self._unplug_handlers: list[Callable[[str], Awaitable[None]]] = []

    @classmethod
    async def start(cls) -> "Router":
        router = cls()
        await router.thread.call(router._set_up)
        return router

    async def attach(self, ip: str) -> "PodNetwork":
        """Makes a pod's network namespace, with `ip` on its eth0, as a CNI plugin's ADD does."""
        self._silenced.discard(ip)
        return await self.thread.call(self._attach, ip)

    def is_attached(self, ip: str) -> bool:
        return ip in self._networks

    def has_link(self, ip: str) -> bool:
        """A link outlives its `PodNetwork` while a socket or a descriptor holds the namespace."""
        return ip in self._links

    def on_detach(self, handler: Callable[["PodNetwork"], None]) -> None:
        """Calls `handler` whenever a pod's network is closed."""
        self._detach_handlers.append(handler)

    def on_unplug(self, handler: Callable[[str], Awaitable[None]]) -> None:
        """Awaits `handler` with each address that has just been unplugged."""
        self._unplug_handlers.append(handler)

    async def unplug(self, ip: str) -> None:
        """Lets no packet into or out of the network that has this address, ever again."""
        self._silenced.add(ip)
        await self.thread.call(self._silence, ip)
        for handler in self._unplug_handlers:
            await handler(ip)

    def silence_on_close(self, is_chosen: Callable[[str], bool]) -> None:
        """Drops the packets of a chosen address once its network closes, as sockets outlive processes."""
        self._silence_rules.append(is_chosen)

    def ends_in_silence(self, ip: str) -> bool:
        """Whether the connections of this address must end with no FIN or reset for their peers."""
        return ip in self._silenced or any(is_chosen(ip) for is_chosen in self._silence_rules)

    def _prune_links(self) -> None:
        """Forgets the links that the kernel has removed, or each address ever used would keep an entry."""
        if len(self._links) >= self._prune_links_at:
            present = {index for index, _ in socket.if_nameindex()}
            self._links = {ip: index for ip, index in self._links.items() if index in present}
            self._prune_links_at = 2 * len(self._links) + _SPARE_LINKS

    def _attach(self, ip: str) -> "PodNetwork":
        self._prune_links()
        network = self._networks[ip] = PodNetwork(self, ip, self._create_pod_namespace(ip))
        return network

    def _detach(self, network: "PodNetwork") -> None:
        if self._networks.get(network.ip) is network:
            del self._networks[network.ip]
            if self.ends_in_silence(network.ip):
                self._silenced.add(network.ip)
                self.thread.submit(self._silence, network.ip)
        for handler in self._detach_handlers:
            handler(network)

    def _silence(self, ip: str) -> None:
        """The pod goes on sending to a MAC that the router no longer has, and so sees no error.

        Deleting the veth pair would do too, but holds up this thread for tens of milliseconds.
        """
        self._netlink.add_blackhole(ip)
        try:
            if ip in self._links:
                self._netlink.set_mac(self._links[ip], _UNPLUGGED_MAC)
        except OSError as error:
            if error.errno != errno.ENODEV:  # the namespace is gone already
                raise

    def _set_up(self) -> None:
        self._namespace = _open_current_namespace()
        self._netlink = Netlink()
        _write_sysctls(_ROUTER_SYSCTLS)
        self._netlink.set_up(LOOPBACK)
        for ip in (ROUTER_IP, API_IP, DNS_IP):
            self._netlink.add_address(LOOPBACK, ip)
        self._netlink.add_route(SERVICE_CIDR, LOOPBACK, source=ROUTER_IP)
        self._netlink.add_route(POD_CIDR, None)

    @contextmanager
    def _in_namespace(self, namespace: int | None) -> Iterator[None]:
        """Move the thread into `namespace`, or into a new one, for the length of the block."""
        if namespace is None:
            unshare(Namespace.NET)
        else:
            setns(namespace, Namespace.NET)
        try:
            yield
        finally:
            setns(self._namespace, Namespace.NET)

    def _create_pod_namespace(self, ip: str) -> int:
        # Neighbours are permanent because the kernel's limit on learned ones is shared by the whole host.
        name, mac = f"pod{next(self._link_numbers)}", b"\x02\x00" + socket.inet_aton(ip)
        with self._in_namespace(None), closing(Netlink()) as inside:
            namespace = _open_current_namespace()
            try:
                _write_sysctls(_POD_SYSCTLS)
                self._netlink.add_veth(name, _ROUTER_MAC, "eth0", mac, namespace)
                route_through(inside, "eth0", ip)
                setns(self._namespace, Namespace.NET)
                link = self._links[ip] = socket.if_nametoindex(name)
                self._netlink.set_up(link)
                self._netlink.add_neighbour(link, ip, mac)
                self._netlink.add_route(f"{ip}/32", link, source=ROUTER_IP)
            except OSError:
                os.close(namespace)
                raise
        return namespace


class PodNetwork:
    """A pod's network namespace. The kernel removes it once this is closed and nothing inside is left."""

    def __init__(self, router: Router, ip: str, descriptor: int) -> None:
        self.ip = ip
        self._router = router
        self._namespace = os.fdopen(descriptor, "rb", buffering=0)

    def fileno(self) -> int:
        return self._namespace.fileno()

    async def call(self, function: Callable[[], _T]) -> _T:
        return await self._router.thread.call(self._inside, function)

    async def socket(self, family: int = socket.AF_INET, kind: int = socket.SOCK_STREAM) -> socket.socket:
        return await self.call(lambda: socket.socket(family, kind))

    def close(self) -> None:
        if not self._namespace.closed:
            self._namespace.close()
            self._router._detach(self)

    def _inside(self, function: Callable[[], _T]) -> _T:
        if self._namespace.closed:
            raise ConnectionAbortedError(f"the network of {self.ip} is gone")
        with self._router._in_namespace(self.fileno()):
            return function()
