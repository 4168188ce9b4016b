"""`covey forward` forwards local ports to a pod, workload or Service, like `kubectl port-forward`."""

import re
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from covey.cli.common import options
from covey.cli.common.completion import complete_objects
from covey.cli.common.output import print_result
from covey.embedded.directory import ClusterDirectory

if TYPE_CHECKING:
    from covey.client.http import HttpClient


def forward(
    target: Annotated[str, typer.Argument(metavar="POD|KIND/NAME", autocompletion=complete_objects)],
    ports: Annotated[list[str], typer.Argument(metavar="[LOCAL:]PORT...")],
    namespace: options.Namespace = "default",
    dir: options.Dir = None,
) -> None:
    """Reach TCP ports of a pod, workload or Service on 127.0.0.1, until Ctrl-C.

    \b
    Examples:
      covey forward web-0 8080
      covey forward service/web 9000:80 :443    # :443 takes a free port
    """
    import asyncio
    from contextlib import AsyncExitStack

    from covey.embedded.connection import with_client
    from covey.ops.port_forward import port_forward

    pairs = list(map(_parse_port_pair, ports))

    async def work(client: "HttpClient") -> None:
        async with AsyncExitStack() as stack:
            for local, remote in pairs:
                bound = await stack.enter_async_context(
                    port_forward(client, target, namespace, remote, local)
                )
                print_result(f"Forwarding 127.0.0.1:{bound} to {target} port {remote}")
            await asyncio.Future()

    with suppress(KeyboardInterrupt):
        with_client(ClusterDirectory.at(dir), work)


def _parse_port_pair(text: str) -> tuple[int, int]:
    """Return the local and the remote port. A local port of 0 means any free one."""
    if found := re.fullmatch(r"(?:([0-9]{0,5}):)?([0-9]{1,5})", text):
        remote = int(found[2])
        local = remote if found[1] is None else int(found[1] or 0)
        if local < 65536 and 0 < remote < 65536:
            return local, remote
    raise typer.BadParameter(f"{text!r} is not PORT, LOCAL:PORT or :PORT")
