"""The API, the network's components and the kernel, with pods reduced to a network namespace each."""

import asyncio
import os
import socket
from collections import Counter
from contextlib import AsyncExitStack, asynccontextmanager

from covey.api.resources import EVENTS, PODS
from covey.apiserver.local_client import open_local_client
from covey.controllers.endpoints.controller import EndpointsController
from covey.linux.net.router import Router
from covey.proxy import tcp_relay
from covey.proxy.cached_fields import TRANSFORMS
from covey.proxy.proxier import Proxier
from covey.reconcile.context import Context
from tests.support import network_objects
from tests.support.programs import program
from tests.support.waiting import running


class Network:
    def __init__(self, client, router):
        self.client = client
        self.router = router
        self.networks = {}
        self._servers = {}
        self._settling = []

    @asynccontextmanager
    async def running(self, *extras, node=None, **options):
        """`extras` each make a component from a context."""
        context = Context(self.client)
        own = Context(self.client, transforms=TRANSFORMS) if node else context
        self.proxy = Proxier(own, self.router.thread, node=node, **options)
        components = [EndpointsController(context), self.proxy, *(extra(context) for extra in extras)]
        self._settling = [component for component in components if hasattr(component, "settled")]
        async with AsyncExitStack() as stack:
            if node:
                await stack.enter_async_context(running(own, components.pop(1)))
            await stack.enter_async_context(running(context, *components))
            await self.settled()
            yield self

    async def settled(self):
        for component in self._settling:
            await component.settled()

    async def pod(self, name, number, labels, **options):
        """It answers each line on port 80, by TCP or UDP, with its name and the address that it saw."""
        ip = f"10.244.0.{number}"
        network = self.networks[name] = await self.router.attach(ip)
        self._servers[name] = await serve_name(name, await network.socket(), await self.udp(name))
        await network_objects.add_pod(self.client, name, ip, labels, **options)
        await self.settled()

    async def remove_pod(self, name):
        for server in self._servers.pop(name):
            server.close()
        self.networks.pop(name).close()
        await self.client.delete(PODS, network_objects.key(name), grace=0)
        await self.settled()

    async def service(self, *args, **options):
        ip = await network_objects.add_service(self.client, *args, **options)
        await self.settled()
        return ip

    async def set_ready(self, name, ready):
        await network_objects.set_ready(self.client, name, ready)
        await self.settled()

    async def connect(self, source, ip, port=80):
        """No source is the router itself, which on a real node is the host."""
        place = self.networks[source] if source else self.router.thread
        return await asyncio.wait_for(tcp_relay.connect(await place.socket(), (ip, port)), 5)

    async def udp(self, source):
        udp = await self.networks[source].socket(socket.AF_INET, socket.SOCK_DGRAM)
        udp.setblocking(False)
        return udp

    async def ask(self, source, ip, port=80):
        connection = await self.connect(source, ip, port)
        try:
            return await exchange(connection)
        finally:
            connection[1].close()

    async def count_backends(self, source, ip, times):
        return Counter([(await self.ask(source, ip))[0] for _ in range(times)])

    async def nft(self, script):
        done = await self.router.thread.run([program("nft"), "-f", "-"], script.encode())
        assert done.returncode == 0, done.stderr
        return done.stdout.decode()

    async def warnings(self, reason):
        return [e["message"] for e in (await self.client.list(EVENTS)).items if e["reason"] == reason]


@asynccontextmanager
async def open_network(directory):
    async with open_local_client(directory) as client:
        yield Network(client, await Router.start())


@asynccontextmanager
async def running_network(directory, *extras, node=None):
    async with open_network(directory) as network, network.running(*extras, node=node):
        yield network


async def serve_name(name, tcp, udp, address=("0.0.0.0", 80)):
    async def answer(reader, writer):
        while await reader.readline():
            writer.write(f"{name} {writer.get_extra_info('peername')[0]}\n".encode())
        writer.close()

    class Datagrams(asyncio.DatagramProtocol):
        def datagram_received(self, data, peer):
            datagrams.sendto(f"{name} {peer[0]}\n".encode(), peer)

    tcp.bind(address)
    udp.bind(address)
    datagrams, _ = await asyncio.get_running_loop().create_datagram_endpoint(Datagrams, sock=udp)
    return await asyncio.start_server(answer, sock=tcp), datagrams


async def exchange(connection):
    """The name of whoever answers, and the address that it saw."""
    reader, writer = connection
    if writer.is_closing():
        raise ConnectionResetError
    writer.write(b"\n")
    return (await asyncio.wait_for(reader.readline(), 5)).decode().split()


async def exchange_datagram(udp):
    """On a connected socket: who answers, or None if it is refused."""
    try:
        udp.send(b"\n")
        return (await asyncio.wait_for(asyncio.get_running_loop().sock_recv(udp, 100), 5)).decode().split()[0]
    except ConnectionRefusedError:
        return None


def wrap_nft(directory, refuse_when):
    """Put an `nft` first on PATH that fails while a shell condition on its `$script` holds."""
    wrapper = directory / "nft"
    wrapper.write_text(
        f'#!/bin/sh\nscript=$(cat)\nif {refuse_when}; then echo "Error: out of order" >&2; exit 1; fi\n'
        f'echo "$script" | {program("nft")} "$@"\n'
    )
    wrapper.chmod(0o755)
    os.environ["PATH"] = f"{directory}:{os.environ['PATH']}"
