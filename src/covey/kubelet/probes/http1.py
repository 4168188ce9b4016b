"""One HTTP/1.1 GET on an open connection."""

import asyncio
import re
from dataclasses import dataclass

from covey.kubelet.probes.response import MAX_BODY_BYTES, HandlerError, Headers

_STATUS_LINE = re.compile(rb"HTTP/\d\.\d +(\d{3})")
_CHUNK_SIZE = re.compile(rb"([0-9a-fA-F]{1,16})[ \t]*(?:;.*)?\r?\n")
_MAX_HEAD_LINES = 1000
_WITHOUT_BODY = (101, 204, 304)


@dataclass(slots=True)
class Http1Response:
    status: int
    headers: dict[str, str]
    _reader: asyncio.StreamReader

    async def read_body(self) -> bytes:
        if self.status in _WITHOUT_BODY:
            return b""
        if self.headers.get("transfer-encoding", "").lower() == "chunked":
            return await self._read_chunks()
        if (length := self.headers.get("content-length")) is not None:
            if not re.fullmatch(r"[0-9]{1,18}", length):
                raise HandlerError(f"bad Content-Length {length[:60]!r}")
            return await self._reader.readexactly(min(int(length), MAX_BODY_BYTES))
        try:
            return await self._reader.readexactly(MAX_BODY_BYTES)
        except asyncio.IncompleteReadError as end:  # with no length, the body ends with the connection
            return end.partial

    async def _read_chunks(self) -> bytes:
        body = b""
        while found := _CHUNK_SIZE.fullmatch(await self._reader.readuntil(b"\n")):
            if not (size := int(found[1], 16)):
                return body
            body += await self._reader.readexactly(min(size, MAX_BODY_BYTES - len(body)))
            if len(body) == MAX_BODY_BYTES:
                return body
            if await self._reader.readexactly(2) != b"\r\n":
                break
        raise HandlerError("malformed chunked encoding")


async def get(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, host: str, target: str, headers: Headers
) -> Http1Response:
    """Returns once the head of the final response has come."""
    lines = [
        f"GET {target} HTTP/1.1",
        f"Host: {host}",
        *(f"{n}: {v}" for n, v in headers),
        "Connection: close",
    ]
    writer.write("\r\n".join([*lines, "", ""]).encode())
    response = None
    for _ in range(_MAX_HEAD_LINES):
        line = await reader.readuntil(b"\n")
        if response is None:
            if not (found := _STATUS_LINE.match(line)):
                raise HandlerError(f"malformed HTTP response {line[:60]!r}")
            response = Http1Response(int(found[1]), {}, reader)
        elif line.strip():
            name, value = line.decode(errors="replace").partition(":")[::2]
            response.headers.setdefault(name.lower(), value.strip())
        elif response.status // 100 == 1 and response.status != 101:
            response = None
        else:
            return response
    raise HandlerError(f"the response has over {_MAX_HEAD_LINES} header lines")
