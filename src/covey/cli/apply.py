"""`apply`, `logs`, `exec` and `forward`: daily work without kubectl."""

import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from covey.cli import options
from covey.cli.completion import complete_log_sources, complete_servers
from covey.cli.output import note, say
from covey.cli.up import apply_documents, read_documents, wait_for_all
from covey.embedded.directory import ClusterDirectory

if TYPE_CHECKING:
    from covey.client.http import HttpClient


def apply(
    files: Annotated[
        list[Path], typer.Option("--filename", "-f", metavar="PATH", help="A file or folder, or - for stdin.")
    ],
    wait: options.Wait = False,
    timeout: options.Timeout = None,
    namespace: options.Namespace = "default",
    dir: options.Dir = None,
) -> None:
    """Create or update objects: all of them, or none.

    \b
    Example:
      covey apply -f app.yaml --wait
    """
    seconds, directory = options.seconds_to_wait(timeout, wait=wait), ClusterDirectory.at(dir)
    for outcome in apply_documents(directory, read_documents(files), namespace):
        say(outcome)
    if wait:
        wait_for_all(directory, seconds)
        note("Every workload is ready.")


def logs(
    target: Annotated[
        str,
        typer.Argument(metavar="[POD | KIND/NAME]", autocompletion=complete_log_sources, show_default=False),
    ] = "",
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing.")] = False,
    tail: Annotated[int | None, typer.Option(min=0, metavar="N", help="Only the last N lines.")] = None,
    previous: Annotated[
        bool, typer.Option("--previous", "-p", help="The run before the last restart.")
    ] = False,
    container: options.Container = "",
    namespace: options.Namespace = "default",
    dir: options.Dir = None,
) -> None:
    """Print the log of a pod, of a workload's pods, or of every pod.

    \b
    Examples:
      covey logs web-0 --previous
      covey logs statefulset/web --follow
    """
    from covey.cli.common.log_printer import print_logs
    from covey.client.pod_streams import LogOptions
    from covey.embedded.connection import with_client

    wanted = LogOptions(follow=follow, previous=previous, tail_lines=tail)
    with suppress(KeyboardInterrupt):
        with_client(
            ClusterDirectory.at(dir), lambda client: print_logs(client, target, namespace, container, wanted)
        )


def execute(
    pod: options.Pod,
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...")],
    stdin: Annotated[bool, typer.Option("--stdin", "-i", help="Pass standard input on.")] = False,
    tty: Annotated[bool, typer.Option("--tty", "-t", help="Give the command a terminal.")] = False,
    container: options.Container = "",
    namespace: options.Namespace = "default",
    dir: options.Dir = None,
) -> None:
    """Run a command in a pod, and exit as it does.

    \b
    Examples:
      covey exec web-0 -- getent hosts web-1.web
      covey exec -it web-0 -- sh
    """
    from covey.api.objects import key_of
    from covey.api.pods import default_container
    from covey.api.resources import PODS
    from covey.cli.common.terminal import attach
    from covey.embedded.connection import with_client
    from covey.ops.references import find_one

    async def work(client: "HttpClient") -> int:
        found = await find_one(client, PODS, pod, namespace)
        chosen = container or default_container(found)
        session = await client.exec(key_of(found), chosen, command, stdin=stdin, tty=tty)
        return await attach(session, stdin=stdin, tty=tty)

    raise typer.Exit(with_client(ClusterDirectory.at(dir), work))


def forward(
    target: Annotated[str, typer.Argument(metavar="POD|service/NAME", autocompletion=complete_servers)],
    ports: Annotated[list[str], typer.Argument(metavar="[LOCAL:]PORT...")],
    namespace: options.Namespace = "default",
    dir: options.Dir = None,
) -> None:
    """Reach a pod's or a Service's TCP ports on 127.0.0.1, until Ctrl-C.

    \b
    Examples:
      covey forward web-0 8080
      covey forward service/web 9000:80 :443    # :443 takes a free port
    """
    import asyncio
    from contextlib import AsyncExitStack

    from covey.embedded.connection import with_client
    from covey.ops.port_forward import forward_named

    pairs = list(map(_port_pair, ports))

    async def work(client: "HttpClient") -> None:
        async with AsyncExitStack() as stack:
            for local, remote in pairs:
                bound = await stack.enter_async_context(
                    forward_named(client, target, namespace, remote, local)
                )
                say(f"Forwarding 127.0.0.1:{bound} to {target} port {remote}")
            await asyncio.Future()

    with suppress(KeyboardInterrupt):
        with_client(ClusterDirectory.at(dir), work)


def _port_pair(text: str) -> tuple[int, int]:
    if found := re.fullmatch(r"(?:([0-9]{0,5}):)?([0-9]{1,5})", text):
        remote = int(found[2])
        local = remote if found[1] is None else int(found[1] or 0)
        if local < 65536 and 0 < remote < 65536:
            return local, remote
    raise typer.BadParameter(f"{text!r} is not PORT, LOCAL:PORT or :PORT")
