import asyncio
import os
import ssl
import subprocess

import pytest
from yarl import URL

from covey.images.errors import BadImage
from covey.images.transport import RegistryTransport, _tls_context, why_url_is_forbidden
from tests.support.isolation import add_host_address, isolated
from tests.support.programs import program

MOCK = "192.0.2.1"  # an address of the test's own network namespace


@pytest.mark.parametrize(
    ("url", "from_loopback", "offline", "refusal"),
    [
        ("http://127.0.0.2:5000/", True, True, None),
        ("https://cdn.example/", True, True, "--offline"),
        ("https://localhost.example/", True, True, "--offline"),
        ("https://cdn.example/", False, False, None),
        ("http://cdn.example/", False, False, "without TLS"),
        ("http://localhost/", False, False, "this machine"),
        ("file:///x", True, False, "not an http"),
    ],
)
def test_where_a_pull_may_go(url, from_loopback, offline, refusal):
    why = why_url_is_forbidden(URL(url), registry_is_loopback=from_loopback, offline=offline)
    assert why is None if refusal is None else refusal in why


async def ask_a_mock(status, port, tls=None):
    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(f"HTTP/1.1 {status}\r\nContent-Length: 0\r\n\r\n".encode())

    add_host_address(MOCK)
    _server = await asyncio.start_server(answer, MOCK, port, ssl=tls)
    transport = RegistryTransport(registry_is_loopback=False, offline=False)
    return (await transport.send("GET", URL(f"https://{MOCK}/v2/"), {})).status


@isolated
async def test_a_home_made_authority_is_trusted_without_strict_checks(tmp_path):
    os.chdir(tmp_path)
    new = [program("openssl"), "req", "-x509", "-newkey", "ed25519", "-nodes"]
    for options in (  # the authority has no keyUsage, which strict checks require
        "-subj /CN=ca -keyout ca.key -out ca.pem",
        f"-subj /CN=mock -keyout key -out pem -CA ca.pem -CAkey ca.key -addext subjectAltName=IP:{MOCK}",
    ):
        subprocess.run([*new, *options.split()], check=True, capture_output=True)
    os.environ |= {"SSL_CERT_FILE": "ca.pem", "NO_PROXY": "*"}
    _tls_context.cache_clear()
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("pem", "key")
    assert await ask_a_mock("200 OK", 443, tls) == 200
    assert not _tls_context().verify_flags & ssl.VERIFY_X509_STRICT


@isolated
async def test_a_proxys_refusal_names_the_proxy():
    os.environ |= {"HTTPS_PROXY": f"http://me:secret@{MOCK}:3128", "NO_PROXY": "none.example"}
    with pytest.raises(BadImage, match=f"^the proxy {MOCK}:3128 answered 407") as caught:
        await ask_a_mock("407 Proxy Authentication Required", 3128)
    assert "secret" not in str(caught.value)
