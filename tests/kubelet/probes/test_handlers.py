"""Probes and hooks against scripted servers on loopback. The HTTP/2 ones are built on the h2 library."""

import asyncio
import ssl
from contextlib import asynccontextmanager, suppress

import h2.config
import h2.connection
import h2.events
import pytest

from covey.kubelet.probes.handlers import HandlerRunner
from covey.linux.net.network_thread import NetworkThread

CUT = "the connection closed before the answer was complete"
OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
SERVING = b"\0\0\0\0\2\x08\x01"
GRACEFUL_GO_AWAY = b"\0\0\x08\x07\0\0\0\0\0" + b"\x7f\xff\xff\xff" + b"\0\0\0\0"


@pytest.fixture(scope="module")
def runner():
    thread = NetworkThread.here()
    yield HandlerRunner({}, None, thread, "127.0.0.1")
    thread.close()


@pytest.fixture
def h2_only(client, tmp_path):
    (pem := tmp_path / "pem").write_text(client.credentials.server_pem)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    context.set_alpn_protocols(["h2"])
    return context


@asynccontextmanager
async def listening(answer, tls=None):
    async def serve(reader, writer):
        with suppress(ConnectionError, asyncio.CancelledError):
            await answer(reader, writer)
        writer.close()

    server = await asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls)
    try:
        yield server.sockets[0].getsockname()[1]
    finally:
        server.close()


def http1(response, requests=None, *, stall=False):
    async def answer(reader, writer):
        request = await reader.read(65536)
        if requests is not None and request.startswith(b"GET"):
            requests.append(request.decode().lower().split("\r\n"))
        writer.write(response)
        if stall:
            await reader.read()

    return answer


def http2(status="200", body=b"", trailers=None, *, first=b"", end=True):
    async def answer(reader, writer):
        connection = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
        connection.initiate_connection()
        while data := await reader.read(65536):
            if any(isinstance(event, h2.events.StreamEnded) for event in connection.receive_data(data)):
                writer.write(connection.data_to_send() + first)
                connection.send_headers(1, [(":status", status), ("long", "\x7f" * 6000)])  # two frames
                connection.send_data(1, body, end_stream=end and not trailers, pad_length=3)
                if trailers:
                    connection.send_headers(1, trailers.items(), end_stream=True)
                writer.write(connection.data_to_send())
                if not end:
                    return

    return answer


@pytest.mark.parametrize(
    ("response", "problem"),
    [
        (OK + b"Content-Length: 2\r\n\r\nok", None),
        (OK + b"\r\nuntil the end", None),
        (b"HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 204 No Content\r\nContent-Length: 9\r\n\r\n", None),
        (CHUNKED + b"2;x=y\r\nok\r\n0\r\n\r\n", None),
        (OK + b"Content-Length: 99999\r\n\r\n" + bytes(10240), None),
        (CHUNKED + b"fffff\r\n" + bytes(10240), None),
        (OK + b"Content-Length: 9\r\n\r\nok", CUT),
        (CHUNKED + b"2\r\nok\r\n", CUT),
        (CHUNKED + b"ok\r\n", "malformed chunked encoding"),
        (OK + b"Half: a head\r\n", CUT),
        (b"HTTP/1.1 503 No\r\nContent-Length: 9\r\n\r\n", "HTTP probe failed with statuscode: 503"),
    ],
    ids=range(11),
)
async def test_a_probe_needs_the_first_10_kib_of_the_body(runner, response, problem):
    async with listening(http1(response)) as port:
        assert await runner.probe({"httpGet": {"port": port}, "timeoutSeconds": 30}) == problem


async def test_a_stalled_body_fails_a_probe_but_not_a_hook(runner):
    async with listening(http1(OK + b"Content-Length: 9\r\n\r\nok", stall=True)) as port:
        action = {"httpGet": {"port": port}, "timeoutSeconds": 0.3}
        assert await asyncio.gather(runner.probe(action), runner.hook(action)) == [
            "timed out after 0.3s",
            None,
        ]


async def test_empty_headers_are_treated_as_by_the_kubelet(runner):
    requests, headers = [], [{"name": name, "value": ""} for name in ("Host", "Accept", "User-Agent", "X")]
    async with listening(http1(OK + b"\r\n", requests)) as port:
        assert await runner.probe({"httpGet": {"port": port, "httpHeaders": headers}}) is None
    assert requests == [["get / http/1.1", f"host: 127.0.0.1:{port}", "x: ", "connection: close", "", ""]]


async def test_an_https_hook_falls_back_to_http_without_its_credentials(runner):
    requests, headers = [], [{"name": "Authorization", "value": "secret"}, {"name": "X", "value": "y"}]
    async with listening(http1(OK + b"\r\n", requests)) as port:
        action = {"httpGet": {"port": port, "scheme": "HTTPS", "httpHeaders": headers}}
        assert "TLS failed" in await runner.probe(action)
        assert await runner.hook(action) is None
    [request] = requests
    assert request[2:5] == ["user-agent: kube-lifecycle/1.34", "accept: */*", "x: y"]
    async with listening(http1(b"220 not a web server\r\n")) as port:
        assert "TLS failed" in await runner.hook({"httpGet": {"port": port, "scheme": "HTTPS"}})


async def test_an_https_probe_speaks_http2_if_the_server_chooses_it(runner, h2_only):
    for answer, problem in (
        (http2(body=b"ok"), None),
        (http2(first=GRACEFUL_GO_AWAY), None),
        (http2("500"), "HTTP probe failed with statuscode: 500"),
        (http2(body=b"o", end=False), CUT),
    ):
        async with listening(answer, h2_only) as port:
            assert (
                await runner.probe({"httpGet": {"port": port, "scheme": "HTTPS"}, "timeoutSeconds": 30})
                == problem
            )


@pytest.mark.parametrize(
    ("answer", "problem"),
    [
        (http2(body=SERVING, trailers={"grpc-status": "0"}), None),
        (http2(body=SERVING, trailers={"grpc-status": "0"}, first=GRACEFUL_GO_AWAY), None),
        (
            http2(body=SERVING, trailers={"grpc-status": "13", "grpc-message": "a%20bug"}),
            "grpc-status 13 a bug",
        ),
        (http2(body=SERVING), "grpc-status missing"),
        (http2(body=SERVING, end=False), CUT),
        (http2(body=SERVING[:-1] + b"\2", trailers={"grpc-status": "0"}), "NOT_SERVING"),
        (http1(OK + b"\r\n"), "malformed HTTP/2 response"),
    ],
)
async def test_a_grpc_probe_needs_serving_and_a_clean_end(runner, answer, problem):
    async with listening(answer) as port:
        found = await runner.probe({"grpc": {"port": port}, "timeoutSeconds": 30})
    assert problem in found if problem else found is None
