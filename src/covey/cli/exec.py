"""`covey exec` runs a command in a container, like `kubectl exec`."""

from typing import TYPE_CHECKING, Annotated

import typer

from covey.cli.common import options
from covey.embedded.directory import ClusterDirectory

if TYPE_CHECKING:
    from covey.client.http import HttpClient


def execute(
    pod: options.PodOrWorkload,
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
      covey exec -it statefulset/web -- sh    # its first ready pod
    """
    from covey.api.objects import key_of
    from covey.cli.common.terminal import attach_terminal
    from covey.embedded.connection import with_client
    from covey.ops.lookup import find_container

    async def work(client: "HttpClient") -> int:
        found, chosen = await find_container(client, pod, container, namespace)
        session = await client.exec(key_of(found), chosen, command, stdin=stdin, tty=tty)
        return await attach_terminal(session, stdin=stdin, tty=tty)

    raise typer.Exit(with_client(ClusterDirectory.at(dir), work))
