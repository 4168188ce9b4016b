"""A response that outlives its handler. aiohttp's objects for a request in progress take about 12 KiB."""

import asyncio

from aiohttp import web


class DetachedResponse(web.StreamResponse):
    """Once the handler returns, `protocol` has the connection, and must end the body and close it."""

    def __init__(self, protocol: asyncio.Protocol, headers: dict[str, str]) -> None:
        super().__init__(headers=headers)
        self.protocol = protocol
        self.force_close()

    async def write_eof(self, data: bytes = b"") -> None:
        pass
