"""Puts the test process inside its clusters' networks, for `pytest --covey-inside`.

A thread cannot move the others into a namespace, so the process enters one network namespace at its start,
for good, and each cluster hands a link into it. The default route says which cluster is reached.
"""

import asyncio
import os
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import count
from pathlib import Path
from typing import TypeVar

from covey.api.well_known import COMMAND_IP
from covey.embedded.launcher import ClusterProcess
from covey.embedded.run_command import use_cluster_dns
from covey.linux.capabilities import Capability, has_capabilities, keep_only
from covey.linux.namespaces import enter_mount_namespace, enter_user_namespace_unchanged
from covey.linux.net.netlink import LOOPBACK, Netlink
from covey.linux.net.network_thread import NetworkThread
from covey.linux.net.router import route_through
from covey.linux.syscalls import Namespace, setns, unshare
from covey.proxy import tcp_relay

_T = TypeVar("_T")
_TO_UNSHARE = Capability.SYS_ADMIN | Capability.NET_ADMIN
#: newuidmap is setuid, so it does not work in a user namespace. With these, a cluster maps its own ids.
_TO_MAP_IDS = Capability.SETUID | Capability.SETGID
#: Below the host's usual range, from which the API's ports come, and below node ports.
_EPHEMERAL_PORTS = "15000 29999"


def gain_capabilities() -> None:
    """Call before any thread starts. xdist's workers start with threads, so they must inherit these."""
    if not has_capabilities(_TO_UNSHARE):
        enter_user_namespace_unchanged()
        if os.geteuid():
            keep_only(_TO_UNSHARE | _TO_MAP_IDS)


class InsideNetwork:
    def __init__(self, scratch: Path) -> None:
        """Move the calling thread, and all that it starts later, out of the host's network."""
        # There is no way back, so one thread stays behind to start clusters and to reach their APIs.
        self._host_loop = asyncio.new_event_loop()
        threading.Thread(target=self._host_loop.run_forever, name="covey-host", daemon=True).start()
        enter_mount_namespace()
        use_cluster_dns(scratch)
        unshare(Namespace.NET)
        self._namespace = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
        Path("/proc/sys/net/ipv4/ip_local_port_range").write_text(_EPHEMERAL_PORTS)
        self._admin = NetworkThread.here()
        self._netlink = self._admin.submit(Netlink).result()
        self._netlink.set_up(LOOPBACK)
        self._link_numbers = count()
        #: The link of each running cluster, by its directory, oldest first.
        self._links: dict[Path, str] = {}
        if os.geteuid():
            keep_only(Capability.NONE)  # tests get no more rights than the user has

    def on_host(self, function: Callable[[], _T]) -> _T:
        """Call `function` in the host's network and mounts, and in the caller's working directory."""
        directory = os.getcwd()

        async def call() -> _T:
            os.chdir(directory)  # threads in different mount namespaces do not share one
            return function()

        return asyncio.run_coroutine_threadsafe(call(), self._host_loop).result()

    @contextmanager
    def joined(self, cluster: ClusterProcess) -> Iterator[None]:
        """Reach this cluster's API and, unless it is simulated, its network."""
        with ExitStack() as stack:
            stack.enter_context(self._relaying(cluster.directory.settings().api_port))
            if cluster.command_namespaces:
                name = f"covey{next(self._link_numbers)}"
                self._admin.submit(self._take_link, cluster.command_namespaces[-1], name).result()
                self._links[cluster.directory.path] = name
                stack.callback(self._leave, cluster.directory.path)
                self.route_to([cluster.directory.path])
            yield

    def route_to(self, directories: list[Path]) -> None:
        """Reach the newest of these clusters. Their addresses overlap, so there can be only one."""
        if links := [link for directory, link in self._links.items() if directory in directories]:
            self._admin.submit(route_through, self._netlink, links[-1], COMMAND_IP).result()

    def _leave(self, directory: Path) -> None:
        del self._links[directory]  # the link itself goes with the cluster's router
        self.route_to(list(self._links))

    def _take_link(self, namespace: int, name: str) -> None:
        setns(namespace, Namespace.NET)
        try:
            with closing(Netlink()) as netlink:
                netlink.move(socket.if_nametoindex("eth0"), name, self._namespace)
        finally:
            setns(self._namespace, Namespace.NET)

    @contextmanager
    def _relaying(self, port: int) -> Iterator[None]:
        """Serve the host's loopback port on ours, so that the cluster's kubeconfig works here too."""

        async def dial(_: asyncio.StreamWriter) -> tcp_relay.Connection:
            return await tcp_relay.connect(socket.socket(), ("127.0.0.1", port))

        async def start() -> asyncio.Task[None]:
            return asyncio.create_task(tcp_relay.serve(listener, dial))

        async def stop() -> None:
            relay.cancel()
            await asyncio.wait([relay])

        with socket.create_server(("127.0.0.1", port)) as listener:
            relay = asyncio.run_coroutine_threadsafe(start(), self._host_loop).result()
            try:
                yield
            finally:
                asyncio.run_coroutine_threadsafe(stop(), self._host_loop).result()
