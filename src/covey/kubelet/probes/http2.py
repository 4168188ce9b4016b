"""One HTTP/2 request on an open connection, for gRPC probes and for HTTPS servers that choose `h2`.

The framing is written by hand because the h2 library refuses every frame after a GOAWAY, even a graceful one.
"""

import asyncio

from covey.kubelet.probes.response import MAX_BODY_BYTES, HandlerError, Headers

_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_DATA, _HEADERS, _RESET, _SETTINGS, _PING, _GO_AWAY, _CONTINUATION = 0, 1, 3, 4, 6, 7, 9
_END_STREAM = _ACK = 1
_END_HEADERS, _PADDED, _PRIORITY = 4, 8, 32
_NO_PUSH = b"\0\2\0\0\0\0"
_STREAM = 1
_MAX_FRAME_BYTES = 16 << 10
_MAX_FRAMES = 20_000  # enough for a body that comes a byte at a time


class Http2Response:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        import hpack

        self.status = 0
        #: Once the body is read, the trailers too.
        self.headers: dict[str, str] = {}
        self._reader, self._writer = reader, writer
        self._decoder = hpack.Decoder()
        self._body = self._header_block = b""
        self._ended = self._in_header_block = False
        self._frames = 0

    async def read_head(self) -> None:
        while self.status < 200:
            if self._is_complete():
                raise HandlerError("the HTTP/2 response has no status")
            await self._receive()

    async def read_body(self) -> bytes:
        while not self._is_complete() and len(self._body) < MAX_BODY_BYTES:
            await self._receive()
        length = self.headers.get("content-length", "")
        expected = int(length) if length.isdecimal() and self.status not in (204, 304) else 0
        if len(self._body) < min(expected, MAX_BODY_BYTES):
            raise EOFError
        return self._body

    def _is_complete(self) -> bool:
        return self._ended and not self._in_header_block

    async def _receive(self) -> None:
        head = await self._reader.readexactly(9)
        size, kind, flags = int.from_bytes(head[:3]), head[3], head[4]
        self._frames += 1
        if size > _MAX_FRAME_BYTES or self._frames > _MAX_FRAMES:
            raise HandlerError(f"malformed HTTP/2 response {head!r}")
        payload = await self._reader.readexactly(size)
        if kind in (_SETTINGS, _PING) and not flags & _ACK:
            self._writer.write(_frame(kind, _ACK, 0, payload if kind == _PING else b""))
        elif kind == _RESET:
            raise HandlerError(
                f"the server reset the stream, with HTTP/2 error {int.from_bytes(payload[:4])}"
            )
        elif kind == _GO_AWAY and int.from_bytes(payload[:4]) < _STREAM:  # otherwise the answer still comes
            raise HandlerError("the server sent GOAWAY before it took the request")
        elif kind in (_DATA, _HEADERS):
            if flags & _PADDED and payload:
                payload = payload[1 : len(payload) - payload[0]]
            self._ended |= bool(flags & _END_STREAM)
            if kind == _DATA:
                self._body += payload
            else:
                self._add_headers(payload[5:] if flags & _PRIORITY else payload, flags)
        elif kind == _CONTINUATION:
            self._add_headers(payload, flags)

    def _add_headers(self, fragment: bytes, flags: int) -> None:
        import hpack

        self._header_block += fragment
        self._in_header_block = not flags & _END_HEADERS
        if self._in_header_block and len(self._header_block) <= self._decoder.max_header_list_size:
            return
        block, self._header_block = self._header_block, b""
        try:
            fields = self._decoder.decode(block, raw=True)
        except hpack.HPACKError as error:
            raise HandlerError(f"malformed HTTP/2 headers: {error}") from None
        self.headers |= {_text(name): _text(value) for name, value in fields}
        self.status = int(self.headers.get(":status", 0))


async def request(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, headers: Headers, body: bytes = b""
) -> Http2Response:
    """Returns once the head of the final response has come."""
    import hpack

    block = hpack.Encoder().encode([(name.lower(), value) for name, value in headers], huffman=False)
    frames = [_PREFACE, _frame(_SETTINGS, 0, 0, _NO_PUSH)]
    for start in range(0, len(block), _MAX_FRAME_BYTES):
        end = start + _MAX_FRAME_BYTES
        flags = (_END_HEADERS if end >= len(block) else 0) | (0 if body or start else _END_STREAM)
        frames.append(_frame(_CONTINUATION if start else _HEADERS, flags, _STREAM, block[start:end]))
    if body:
        frames.append(_frame(_DATA, _END_STREAM, _STREAM, body))
    writer.write(b"".join(frames))
    response = Http2Response(reader, writer)
    await response.read_head()
    return response


def _frame(kind: int, flags: int, stream: int, payload: bytes) -> bytes:
    return len(payload).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + payload


def _text(field: bytes | str) -> str:
    return field if isinstance(field, str) else bytes(field).decode(errors="replace")
