"""The gRPC probe: calls grpc.health.v1.Health/Check over cleartext HTTP/2.

It is written by hand because a gRPC library would be larger than covey.
"""

import asyncio
from urllib.parse import unquote

from covey.kubelet.probes import http2

_REQUEST_HEADERS = [
    (":method", "POST"),
    (":scheme", "http"),
    (":path", "/grpc.health.v1.Health/Check"),
    (":authority", "localhost"),
    ("content-type", "application/grpc"),
    ("te", "trailers"),
]
_STATUSES = {b"": "UNKNOWN", b"\x08\x02": "NOT_SERVING", b"\x08\x03": "SERVICE_UNKNOWN"}
_SERVING = b"\x08\x01"


async def check(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, service: str) -> str | None:
    """Returns why the service is not serving, or None if it is."""
    name = service.encode()
    message = b"\x0a" + _varint(len(name)) + name if name else b""
    response = await http2.request(
        reader, writer, _REQUEST_HEADERS, b"\0" + len(message).to_bytes(4) + message
    )
    reply = await response.read_body()
    code = response.headers.get("grpc-status")
    if code != "0" or len(reply) != 5 + int.from_bytes(reply[1:5]):
        detail = f"grpc-status {code or 'missing'} {unquote(response.headers.get('grpc-message', ''))[:200]}"
        return f'the server gave no gRPC health status for service "{service}": {detail.strip()}'
    if reply[5:7] == _SERVING:
        return None
    return f'service unhealthy (responded with "{_STATUSES.get(reply[5:7], "UNKNOWN")}")'


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
