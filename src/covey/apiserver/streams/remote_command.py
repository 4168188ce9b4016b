"""Serves `pods/exec` and `pods/attach` with Kubernetes' remote command protocol. Each message starts
with the number of its channel."""

import asyncio
from collections.abc import Awaitable, Callable, Set
from contextlib import suppress
from functools import partial

import orjson
from aiohttp import web

from covey.api.errors import ApiError, BadRequest
from covey.api.objects import Key, Obj
from covey.apiserver.request_info import query_flag
from covey.apiserver.streams.peer import Peer, open_spdy, spdy_response, wants_spdy
from covey.apiserver.streams.spdy import ProtocolError
from covey.apiserver.streams.spdy_channels import CLOSE, RESIZE, STATUS, STDIN, SpdyChannels
from covey.apiserver.streams.websocket import V4, V5, negotiate_subprotocol, open_websocket
from covey.client.pod_streams import Channel, ExecSession, PodStreams


async def serve_exec(
    request: web.Request, streams: PodStreams, pod: Key, container: str
) -> web.StreamResponse:
    command = request.query.getall("command", [])
    if not command or any("\0" in word for word in command):
        raise BadRequest("you must specify a command, without NUL characters")
    return await _serve(request, partial(streams.exec, pod, container, command))


async def serve_attach(
    request: web.Request, streams: PodStreams, pod: Key, container: str
) -> web.StreamResponse:
    return await _serve(request, partial(streams.attach, pod, container))


async def _serve(request: web.Request, start: Callable[..., Awaitable[ExecSession]]) -> web.StreamResponse:
    stdin, tty = query_flag(request.query, "stdin"), query_flag(request.query, "tty")
    wanted = {channel for channel in Channel if query_flag(request.query, channel.name.lower())}
    if not stdin and not wanted:
        raise BadRequest("you must specify at least 1 of stdin, stdout, stderr")
    if wants_spdy(request):
        wanted -= {Channel.STDERR} if tty else set()  # a terminal has one output
        async with open_spdy(response := spdy_response(request, V5, V4), request) as raw:
            channels = SpdyChannels(raw)
            inputs = (channel for channel, used in ((STDIN, stdin), (RESIZE, tty)) if used)
            with suppress(ProtocolError):
                peer = await channels.accept({STATUS, *wanted, *inputs})
                await _run(peer, partial(start, stdin=stdin, tty=tty), wanted, stdin=stdin)
                await channels.end()
        return response
    socket, _ = negotiate_subprotocol(request, V5, V4)
    async with open_websocket(socket, request) as peer:
        await peer.send(bytes([min(wanted, default=STATUS)]))  # An empty message means ready.
        await _run(peer, partial(start, stdin=stdin, tty=tty), wanted, stdin=stdin)
    return socket


async def _run(
    peer: Peer, start: Callable[[], Awaitable[ExecSession]], wanted: Set[Channel], *, stdin: bool
) -> None:
    """Errors go on the status channel: after a refused upgrade, kubectl would retry, and report the retry."""
    try:
        status = await _relay(peer, await start(), wanted, stdin=stdin)
    except ApiError as error:
        status = error.status()
    if status is not None:
        await peer.send(bytes([STATUS]) + orjson.dumps(status))


async def _relay(peer: Peer, session: ExecSession, wanted: Set[Channel], *, stdin: bool) -> Obj | None:
    """Copy input and output. Returns the command's final Status, or None if the client disconnected first."""
    output = asyncio.create_task(_relay_output(peer, session, wanted))
    tasks = (output, asyncio.create_task(_relay_input(peer, session, stdin=stdin)))
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return output.result() if output in done else None
    finally:
        for task in tasks:
            task.cancel()
        try:
            await asyncio.gather(*tasks, return_exceptions=True)
        finally:
            await session.close()


async def _relay_output(peer: Peer, session: ExecSession, wanted: Set[Channel]) -> Obj:
    while output := await session.read():
        channel, data = output
        if channel in wanted:
            await peer.send(bytes([channel]) + data)
    return _exit_status(await session.wait())


async def _relay_input(peer: Peer, session: ExecSession, *, stdin: bool) -> None:
    async for message in peer.received:
        with suppress(OSError):  # The command may stop reading before it ends.
            if message[0] == STDIN and stdin:
                await session.write(message[1:])
            elif message == bytes([CLOSE, STDIN]) and stdin:
                stdin = False
                await session.close_stdin()
            elif message[0] == RESIZE and (size := _terminal_size(message[1:])):
                await session.resize(*size)


def _terminal_size(data: bytes) -> tuple[int, int] | None:
    try:
        size = {name.lower(): value for name, value in orjson.loads(data).items()}
    except (orjson.JSONDecodeError, AttributeError):
        return None
    width, height = size.get("width", 0), size.get("height", 0)
    return (width, height) if all(type(n) is int and 0 <= n < 1 << 16 for n in (width, height)) else None


def _exit_status(code: int) -> Obj:
    if code == 0:
        return {"metadata": {}, "status": "Success"}
    return {
        "metadata": {},
        "status": "Failure",
        "message": f"command terminated with non-zero exit code: exit code {code}",
        "reason": "NonZeroExitCode",
        "details": {"causes": [{"reason": "ExitCode", "message": str(code)}]},
    }
