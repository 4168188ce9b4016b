"""The server's side of SPDY/3 framing, as much as Kubernetes' streams need. It does no I/O."""

import struct
import zlib
from collections.abc import Iterator
from typing import NamedTuple

MAX_FRAME_BYTES = 1 << 20
MAX_HEADER_BYTES = 16 << 10
_CONTROL = 0x8003  # the control bit and the version
_SYN_STREAM, _SYN_REPLY, _RST_STREAM, _PING, _GOAWAY, _HEADERS = 1, 2, 3, 6, 7, 8
_FIN, _REFUSED_STREAM = 1, 3

# The protocol's preset zlib dictionary: length-prefixed words, then a run of text.
_WORDS = (
    "options|head|post|put|delete|trace|accept|accept-charset|accept-encoding|accept-language|accept-rang"
    "es|age|allow|authorization|cache-control|connection|content-base|content-encoding|content-language|c"
    "ontent-length|content-location|content-md5|content-range|content-type|date|etag|expect|expires|from|"
    "host|if-match|if-modified-since|if-none-match|if-range|if-unmodified-since|last-modified|location|ma"
    "x-forwards|pragma|proxy-authenticate|proxy-authorization|range|referer|retry-after|server|te|trailer"
    "|transfer-encoding|upgrade|user-agent|vary|via|warning|www-authenticate|method|get|status|200 OK|ver"
    "sion|HTTP/1.1|url|public|set-cookie|keep-alive|origin"
)
_TEXT = (
    "100101201202205206300302303304305306307402405406407408409410411412413414415416417502504505203 Non-Au"
    "thoritative Information204 No Content301 Moved Permanently400 Bad Request401 Unauthorized403 Forbidd"
    "en404 Not Found500 Internal Server Error501 Not Implemented503 Service UnavailableJan Feb Mar Apr Ma"
    "y Jun Jul Aug Sept Oct Nov Dec 00:00:00 Mon, Tue, Wed, Thu, Fri, Sat, Sun, GMTchunked,text/html,imag"
    "e/png,image/jpg,image/gif,application/xml,application/xhtml+xml,text/plain,text/javascript,publicpri"
    "vatemax-age=gzip,deflate,sdchcharset=utf-8charset=iso-8859-1,utf-,*,enq=0."
)
DICTIONARY = b"".join(len(word).to_bytes(4) + word.encode() for word in _WORDS.split("|")) + _TEXT.encode()


class ProtocolError(Exception):
    pass


class SynStream(NamedTuple):
    stream: int
    headers: dict[str, str]


class Data(NamedTuple):
    stream: int
    data: bytes
    last: bool


class RstStream(NamedTuple):
    stream: int


class Ping(NamedTuple):
    id: int


class GoAway:
    pass


Frame = SynStream | Data | RstStream | Ping | GoAway


class Framer:
    """One connection's state: all header blocks of a direction share a zlib stream."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._inflate = zlib.decompressobj(zdict=DICTIONARY)
        self._deflate = zlib.compressobj(memLevel=1)

    def receive(self, chunk: bytes) -> Iterator[Frame]:
        """The frames that `chunk` completes."""
        self._buffer += chunk
        while len(self._buffer) >= 8:
            head, flags_and_size = struct.unpack_from(">II", self._buffer)
            flags, size = divmod(flags_and_size, 1 << 24)
            if size > MAX_FRAME_BYTES:
                raise ProtocolError(f"a SPDY frame is over {MAX_FRAME_BYTES} bytes")
            if len(self._buffer) < 8 + size:
                return
            body = bytes(self._buffer[8 : 8 + size])
            del self._buffer[: 8 + size]
            if not head >> 31:
                yield Data(head, body, bool(flags & _FIN))
            elif (frame := self._control(head, body)) is not None:
                yield frame

    def reply(self, stream: int) -> bytes:
        """Accepts a stream, with no headers."""
        headers = self._deflate.compress(bytes(4)) + self._deflate.flush(zlib.Z_SYNC_FLUSH)
        return _control_frame(_SYN_REPLY, stream.to_bytes(4) + headers)

    def _control(self, head: int, body: bytes) -> Frame | None:
        version, kind = divmod(head, 1 << 16)
        if version != _CONTROL or len(body) < 4:
            raise ProtocolError("not a SPDY/3 control frame")
        number = int.from_bytes(body[:4]) & 0x7FFFFFFF
        if kind == _SYN_STREAM:
            return SynStream(number, self._headers(body[10:]))
        if kind in (_SYN_REPLY, _HEADERS):
            self._headers(body[4:])  # Unused, but later blocks build on it.
        frames: dict[int, Frame] = {_RST_STREAM: RstStream(number), _PING: Ping(number), _GOAWAY: GoAway()}
        return frames.get(kind)

    def _headers(self, compressed: bytes) -> dict[str, str]:
        try:
            block = self._inflate.decompress(compressed, MAX_HEADER_BYTES)
        except zlib.error:
            raise ProtocolError("SPDY headers cannot be decompressed") from None
        if len(block) == MAX_HEADER_BYTES or self._inflate.eof:
            raise ProtocolError("SPDY headers are too large, or end their zlib stream")
        words, at = [], 4
        while at < len(block):
            end = at + 4 + int.from_bytes(block[at : at + 4])
            words.append(block[at + 4 : end].decode(errors="replace"))
            at = end
        if at != len(block) or len(words) != 2 * int.from_bytes(block[:4]):
            raise ProtocolError("SPDY headers are malformed")
        return dict(zip(words[::2], words[1::2], strict=True))


def data_frame(stream: int, payload: bytes, *, last: bool = False) -> bytes:
    return struct.pack(">II", stream, (_FIN if last else 0) << 24 | len(payload)) + payload


def refused_stream_frame(stream: int) -> bytes:
    return _control_frame(_RST_STREAM, struct.pack(">II", stream, _REFUSED_STREAM))


def ping_frame(ping: Ping) -> bytes:
    return _control_frame(_PING, ping.id.to_bytes(4))


def _control_frame(kind: int, body: bytes) -> bytes:
    return struct.pack(">HHI", _CONTROL, kind, len(body)) + body
