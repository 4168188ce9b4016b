"""Makes the SPDY streams of an exec or attach look like the numbered channels of its WebSocket form."""

import asyncio
from collections.abc import AsyncIterator, Set

from covey.apiserver.streams import spdy
from covey.apiserver.streams.peer import Peer

STDIN, STATUS, RESIZE, CLOSE = 0, 3, 4, 255
_CHANNELS = {"stdin": STDIN, "stdout": 1, "stderr": 2, "error": STATUS, "resize": RESIZE}
_OPENING_SECONDS = 30


class SpdyChannels:
    def __init__(self, raw: Peer) -> None:
        self._raw = raw
        self._framer = spdy.Framer()
        self._frames = self._read_frames()
        self._streams: dict[int, int] = {}  # by channel

    async def accept(self, channels: Set[int]) -> Peer:
        """Returns once the client has opened a stream for each of these channels."""
        async with asyncio.timeout(_OPENING_SECONDS):
            while not channels <= self._streams.keys():
                frame = await anext(self._frames, None)
                if not isinstance(frame, spdy.SynStream) or frame.headers.get("streamtype") not in _CHANNELS:
                    raise spdy.ProtocolError("the client did not open its streams")
                self._streams[_CHANNELS[frame.headers["streamtype"]]] = frame.stream
                await self._raw.send(self._framer.reply(frame.stream))
        return Peer(self._send, self._received())

    async def end(self) -> None:
        await self._raw.send(
            b"".join(spdy.data_frame(each, b"", last=True) for each in self._streams.values())
        )

    async def _send(self, message: bytes) -> None:
        if message[1:]:
            await self._raw.send(spdy.data_frame(self._streams[message[0]], message[1:]))

    async def _received(self) -> AsyncIterator[bytes]:
        channels = {stream: channel for channel, stream in self._streams.items()}
        async for frame in self._frames:
            if isinstance(frame, spdy.Data) and frame.stream in channels:
                if frame.data:
                    yield bytes([channels[frame.stream]]) + frame.data
                if frame.last:
                    yield bytes([CLOSE, channels[frame.stream]])

    async def _read_frames(self) -> AsyncIterator[spdy.Frame]:
        async for chunk in self._raw.received:
            for frame in self._framer.receive(chunk):
                if isinstance(frame, spdy.GoAway):
                    return
                if isinstance(frame, spdy.Ping):
                    await self._raw.send(spdy.ping_frame(frame))
                elif (
                    not isinstance(frame, spdy.Data) or frame.data or frame.stream == self._streams.get(STDIN)
                ):
                    yield frame
