import socket

from covey.linux.net.router import Router
from tests.support.isolation import isolated
from tests.support.waiting import eventually


@isolated
async def test_links_are_forgotten_once_the_kernel_has_removed_them():
    router = await Router.start()
    lingering = await router.attach("10.244.9.9")
    with await lingering.socket():
        lingering.close()
        addresses = [f"10.244.0.{number}" for number in range(2, 129)]
        for ip in addresses:
            (await router.attach(ip)).close()

        async def only_one_is_left():
            return len(await router.thread.call(socket.if_nameindex)) == 2  # and loopback

        await eventually(only_one_is_left)
        (await router.attach("10.244.1.2")).close()
        assert not any(map(router.has_link, addresses))
        assert router.has_link("10.244.9.9")  # its socket can still send, so it can still be silenced
