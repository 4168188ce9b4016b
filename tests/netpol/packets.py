"""Sends real packets between pods that are only a network namespace each."""

import select
import socket
from contextlib import ExitStack, asynccontextmanager
from functools import partial

from covey.api.objects import key_of
from covey.api.resources import NETWORK_POLICIES, PODS
from covey.embedded.network_policy import policy_agent
from covey.proxy.egress import Egress
from tests.netpol.generated import policy
from tests.proxy.network_fixture import open_network
from tests.support.waiting import eventually


@asynccontextmanager
async def policed_network(directory, *, egress=False):
    async with open_network(directory) as network:
        extras = [lambda _: Egress(network.router.thread)] if egress else []
        async with network.running(partial(policy_agent, router=network.router), *extras):
            yield network


async def add_policy(network, name, **spec):
    await network.client.create(NETWORK_POLICIES, policy(name, spec))
    await network.settled()


async def create_pod(client, pod):
    await client.create(PODS, pod)
    await client.patch(PODS, key_of(pod), {"status": pod["status"]}, subresource="status")


async def check_packets(places, expected):
    """`expected` says for each (source IP, destination IP, protocol, port) whether it gets through.

    `places` has each address's network. A TCP connection got through if it was answered, even with a reset.
    What must be dropped is sent first, so that it has had its chance once the rest has arrived.
    """
    with ExitStack() as opened:

        async def open_socket(ip, protocol):
            kind = socket.SOCK_STREAM if protocol == "TCP" else socket.SOCK_DGRAM
            made = opened.enter_context(await places[ip].socket(socket.AF_INET, kind))
            made.setblocking(False)
            return made

        receivers, connecting, arrived = {}, {}, set()
        for ip, port in {(ip, port) for _, ip, protocol, port in expected if protocol == "UDP"}:
            receivers[ip, port] = await open_socket(ip, "UDP")
            receivers[ip, port].bind((ip, port))
        for connection in sorted(expected, key=expected.get):
            source, ip, protocol, port = connection
            sender = await open_socket(source, protocol)
            if protocol == "UDP":
                sender.sendto(b"?", (ip, port))
            else:
                sender.connect_ex((ip, port))
                connecting[sender] = connection

        def all_allowed_have_arrived():
            readable, answered, _ = select.select(receivers.values(), connecting, (), 0)
            arrived.update(map(connecting.get, answered))
            for receiver in readable:
                ip, port = receiver.getsockname()
                while select.select([receiver], (), (), 0)[0]:
                    arrived.add((receiver.recvfrom(1)[1][0], ip, "UDP", port))
            assert not {each for each, allowed in expected.items() if allowed} - arrived
            return True

        await eventually(all_allowed_have_arrived, timeout=5)
        assert not {each for each in arrived if not expected[each]}
