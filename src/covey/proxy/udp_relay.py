"""Carries UDP between a listener on the host and an address in the cluster."""

import asyncio
import socket
from contextlib import suppress
from typing import Any

from covey.linux.net.network_thread import NetworkThread

_MAX_DATAGRAM = 65535
_MAX_CLIENTS = 256


async def serve(listener: socket.socket, thread: NetworkThread, address: tuple[str, int]) -> None:
    """Gives each client a socket for its replies. At the limit, the least recently used is closed."""
    loop = asyncio.get_running_loop()
    flows: dict[Any, socket.socket] = {}
    readable = asyncio.Event()

    def reply(flow: socket.socket, client: Any) -> None:
        with suppress(OSError):
            listener.sendto(flow.recv(_MAX_DATAGRAM), client)

    def drop(client: Any) -> None:
        loop.remove_reader(flows[client].fileno())
        flows.pop(client).close()

    listener.setblocking(False)
    loop.add_reader(listener.fileno(), readable.set)
    try:
        while await readable.wait():
            readable.clear()
            with suppress(OSError):
                data, client = listener.recvfrom(_MAX_DATAGRAM)
                if client not in flows:
                    if len(flows) >= _MAX_CLIENTS:
                        drop(next(iter(flows)))
                    flow = flows[client] = await thread.socket(socket.AF_INET, socket.SOCK_DGRAM)
                    flow.setblocking(False)
                    loop.add_reader(flow.fileno(), reply, flow, client)
                flows[client] = flows.pop(client)
                flows[client].sendto(data, address)
    finally:
        loop.remove_reader(listener.fileno())
        listener.close()
        for client in list(flows):
            drop(client)
