"""Serves `pods/exec` and `pods/attach` with Kubernetes' remote command protocol. Each WebSocket message
starts with the number of its channel."""

import asyncio
from collections.abc import Awaitable, Callable, Set
from contextlib import suppress
from functools import partial

import orjson
from aiohttp import web

from covey.api.errors import ApiError, BadRequest
from covey.api.objects import Key, Obj
from covey.apiserver.request_info import query_flag
from covey.apiserver.streams.websocket import V4, V5, messages, negotiate_subprotocol, open_websocket
from covey.client.pod_streams import Channel, ExecSession, PodStreams

_STDIN, _STATUS, _RESIZE, _CLOSE = 0, 3, 4, 255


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
    socket, _ = negotiate_subprotocol(request, V5, V4)
    async with open_websocket(socket, request):
        await socket.send_bytes(bytes([min(wanted, default=_STATUS)]))  # An empty message means ready.
        # Errors are sent on the status channel. If the upgrade were refused, kubectl would retry
        # over SPDY and report that failure instead.
        try:
            session = await start(stdin=stdin, tty=tty)
            status = await _relay(socket, session, wanted, stdin=stdin)
        except ApiError as error:
            status = error.status()
        if status is not None:
            await socket.send_bytes(bytes([_STATUS]) + orjson.dumps(status))
    return socket


async def _relay(
    socket: web.WebSocketResponse, session: ExecSession, wanted: Set[Channel], *, stdin: bool
) -> Obj | None:
    """Copy input and output. Returns the command's final Status, or None if the client disconnected first."""
    output = asyncio.create_task(_relay_output(socket, session, wanted))
    tasks = (output, asyncio.create_task(_relay_input(socket, session, stdin=stdin)))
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


async def _relay_output(socket: web.WebSocketResponse, session: ExecSession, wanted: Set[Channel]) -> Obj:
    while output := await session.read():
        channel, data = output
        if channel in wanted:
            await socket.send_bytes(bytes([channel]) + data)
    return _exit_status(await session.wait())


async def _relay_input(socket: web.WebSocketResponse, session: ExecSession, *, stdin: bool) -> None:
    async for message in messages(socket):
        with suppress(OSError):  # The command may stop reading before it ends.
            if message[0] == _STDIN and stdin:
                await session.write(message[1:])
            elif message == bytes([_CLOSE, _STDIN]) and stdin:
                stdin = False
                await session.close_stdin()
            elif message[0] == _RESIZE and (size := _terminal_size(message[1:])):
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
