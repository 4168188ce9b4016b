"""The gRPC probe: calls grpc.health.v1.Health/Check over cleartext HTTP/2.

It is written by hand because a gRPC library would be larger than covey.
"""

import asyncio

_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_DATA, _HEADERS, _RESET, _SETTINGS, _GO_AWAY = 0, 1, 3, 4, 7
_END_STREAM = _ACK = 1
_END_HEADERS, _PADDED = 4, 8
_REQUEST_HEADERS = {
    b":method": b"POST",
    b":scheme": b"http",
    b":path": b"/grpc.health.v1.Health/Check",
    b":authority": b"localhost",
    b"content-type": b"application/grpc",
    b"te": b"trailers",
}
_STATUSES = {b"": "UNKNOWN", b"\x08\x02": "NOT_SERVING", b"\x08\x03": "SERVICE_UNKNOWN"}
_SERVING = b"\x08\x01"


async def check(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, service: str) -> str | None:
    """Returns why the service is not serving, or None if it is."""
    name = service.encode()
    request = b"\x0a" + _varint(len(name)) + name if name else b""
    headers = b"".join(bytes([0, len(k)]) + k + bytes([len(v)]) + v for k, v in _REQUEST_HEADERS.items())
    writer.write(_PREFACE + _frame(_SETTINGS, 0, 0, b"") + _frame(_HEADERS, _END_HEADERS, 1, headers))
    writer.write(_frame(_DATA, _END_STREAM, 1, b"\0" + len(request).to_bytes(4) + request))
    reply = b""
    while len(reply) < 5 or len(reply) < 5 + int.from_bytes(reply[1:5]):
        head = await reader.readexactly(9)
        kind, flags, payload = head[3], head[4], await reader.readexactly(int.from_bytes(head[:3]))
        if kind == _SETTINGS and not flags & _ACK:
            writer.write(_frame(_SETTINGS, _ACK, 0, b""))
        elif kind == _DATA:
            reply += payload[1 : len(payload) - payload[0]] if flags & _PADDED and payload else payload
        elif kind in (_RESET, _GO_AWAY) or (kind == _HEADERS and flags & _END_STREAM):
            return f'the server gave no gRPC health status for service "{service}"'
    if reply[5:7] == _SERVING:
        return None
    return f'service unhealthy (responded with "{_STATUSES.get(reply[5:7], "UNKNOWN")}")'


def _frame(kind: int, flags: int, stream: int, payload: bytes) -> bytes:
    return len(payload).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + payload


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
