"""Decodes request bodies from JSON, YAML or protobuf, and encodes responses as JSON."""

import asyncio
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

import orjson
from aiohttp import web

from covey.api.errors import BadRequest, TooLarge, UnsupportedMediaType
from covey.api.manifest.duplicate_keys import MAX_REPEATED, repeated_keys
from covey.api.objects import Obj

MAX_BODY_BYTES = 3 * 1024 * 1024
JSON = "application/json"
_YAML = "application/yaml"
_PROTOBUF = "application/vnd.kubernetes.protobuf"
_BATCH_BYTES = 128 * 1024  # about a millisecond of work
_MAX_WARNING_BYTES = 4096


def media_type(request: web.Request) -> str:
    return request.headers.get("Content-Type", "").partition(";")[0].strip().lower()


def unsupported_media(accepted: Iterable[str]) -> UnsupportedMediaType:
    problem = "the body of the request was in an unknown format"
    return UnsupportedMediaType(f"{problem} - accepted media types include: {', '.join(accepted)}")


async def read_body(request: web.Request) -> bytes:
    try:
        if (request.content_length or 0) <= MAX_BODY_BYTES:
            if request.headers.get("Expect", "").lower() == "100-continue" and request.transport:
                request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            return await request.read()
    except web.HTTPRequestEntityTooLarge:
        pass
    except web.RequestPayloadError as error:
        raise BadRequest(f"the body cannot be read: {error}") from None
    raise TooLarge(f"Request entity too large: limit is {MAX_BODY_BYTES}")


def decode(data: bytes, media: str, repeated: list[str] | None = None) -> Any:
    """Decode a body. The paths of duplicate keys are appended to `repeated`."""
    if media == _PROTOBUF:
        from covey.apiserver.protobuf import decode_body

        return decode_body(data)
    if media not in (JSON, _YAML, ""):
        raise unsupported_media((JSON, _YAML, _PROTOBUF))
    try:
        value = orjson.loads(data)
    except orjson.JSONDecodeError as error:
        if media != _YAML:
            raise BadRequest(f"the body is not valid JSON: {error}") from None
        from covey.api.manifest.parse import parse_yaml

        return parse_yaml(data, repeated)
    if repeated is not None:
        repeated += islice(repeated_keys(data, value), MAX_REPEATED)
    return value


def patch_media_type(media: str) -> str:
    """The media type as which a patch of this content type is decoded."""
    return _YAML if media.endswith("+yaml") else JSON


def warning(text: str) -> str:
    """The value of a Warning header."""
    printable = "".join(c if c.isprintable() else " " for c in text[:1024])
    quoted = printable.replace("\\", "\\\\").replace('"', '\\"')
    return f'299 - "{quoted}"'


def respond(obj: Obj, status: int = 200, warnings: Iterable[str] = (), media: str = JSON) -> web.Response:
    """A JSON response, with as many Warning headers as fit."""
    headers, room = [("Content-Type", media)], _MAX_WARNING_BYTES
    for value in map(warning, dict.fromkeys(warnings)):
        if (room := room - len(value) - 8) < 0:
            headers.append(("Warning", warning("more warnings were left out")))
            break
        headers.append(("Warning", value))
    return web.Response(
        body=orjson.dumps(obj, option=orjson.OPT_APPEND_NEWLINE), status=status, headers=headers
    )


def batch_bytes(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Join small pieces into batches that are each worth one write."""
    gathered, size = [], 0
    for piece in pieces:
        gathered.append(piece)
        if (size := size + len(piece)) >= _BATCH_BYTES:
            yield b"".join(gathered)
            gathered, size = [], 0
    if size:
        yield b"".join(gathered)


async def write_batches(response: web.StreamResponse, parts: Iterable[bytes]) -> None:
    for part in parts:
        await response.write(part)
        await asyncio.sleep(0)  # `write` yields only to a slow reader; DNS and probes must not be starved


async def respond_with_list(
    request: web.Request, empty_list: Obj, items: Iterable[bytes]
) -> web.StreamResponse:
    """Send `empty_list` with the encoded `items` in its last field. A long list is sent in batches."""

    def pieces() -> Iterator[bytes]:
        yield orjson.dumps(empty_list).removesuffix(b"]}")
        separator = b""
        for item in items:
            yield separator + item
            separator = b","
        yield b"]}\n"

    parts = batch_bytes(pieces())
    first = next(parts)
    if len(first) < _BATCH_BYTES:
        return web.Response(body=first, content_type=JSON)
    response = web.StreamResponse(headers={"Content-Type": JSON})
    await response.prepare(request)
    await write_batches(response, chain((first,), parts))
    return response
