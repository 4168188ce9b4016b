import asyncio
import socket
import ssl
from contextlib import suppress

import uvloop

from covey.apiserver.auth.certificates import issue_certificates
from covey.apiserver.outbound import load_key
from covey.client.cancelled_connects import ignore_cancelled_connects


async def cancel_a_connect_at_each_turn():
    authority, key = issue_certificates()
    load_key(server_tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), key)
    options = {"ssl": ssl.create_default_context(cadata=authority), "server_hostname": "localhost"}
    loop = asyncio.get_running_loop()
    for turns in range(1, 12):
        ours, theirs = socket.socketpair()
        theirs.setblocking(False)
        with server_tls.wrap_socket(theirs, server_side=True, do_handshake_on_connect=False) as server:
            connecting = asyncio.ensure_future(loop.create_connection(asyncio.Protocol, sock=ours, **options))
            for _ in range(turns):
                await asyncio.sleep(0)
            with suppress(ssl.SSLWantReadError):
                server.do_handshake()  # the answer and the cancellation then come in one turn
            connecting.cancel()
            await asyncio.wait([connecting])


def test_a_cancelled_connect_logs_nothing_and_other_errors_are_still_logged(caplog):
    async def scenario():
        ignore_cancelled_connects()
        await cancel_a_connect_at_each_turn()
        asyncio.get_running_loop().call_exception_handler({"message": "another error"})

    uvloop.run(scenario())
    assert caplog.messages == ["another error"]
