"""Undoes a Content-Encoding that a server or a proxy applied although covey asked for none."""

import zlib
from collections.abc import AsyncIterator

import aiohttp
import zstandard

from covey.images.errors import BadImage, sanitize

_WINDOW_BITS = {"gzip": 16 + zlib.MAX_WBITS, "deflate": -zlib.MAX_WBITS}
_STEP_BYTES = 1024  # a little input can become a lot of output


def encoding_of(response: aiohttp.ClientResponse) -> str:
    encoding = response.headers.get("Content-Encoding", "").strip().lower()
    return encoding if encoding in (*_WINDOW_BITS, "zstd") else ""


async def decoded_chunks(response: aiohttp.ClientResponse, encoding: str) -> AsyncIterator[bytes]:
    if not encoding:
        async for chunk in response.content.iter_any():
            yield chunk
        return
    decompress = (
        zstandard.ZstdDecompressor().decompressobj(read_across_frames=True).decompress
        if encoding == "zstd"
        else zlib.decompressobj(_WINDOW_BITS[encoding]).decompress
    )
    try:
        async for chunk in response.content.iter_chunked(_STEP_BYTES):
            yield decompress(chunk)
    except (zlib.error, zstandard.ZstdError) as error:
        raise BadImage(f"the registry's answer is not sound {encoding}: {sanitize(error)}") from None
