"""`covey debug` runs one of the host's tools against a pod."""

from typing import TYPE_CHECKING, Annotated

import typer

from covey.cli.common import options
from covey.embedded.directory import ClusterDirectory

if TYPE_CHECKING:
    from covey.client.http import HttpClient


def debug(
    pod: options.PodOrWorkload,
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...")],
    container: options.Container = "",
    namespace: options.Namespace = "default",
    dir: options.Dir = None,
) -> None:
    """Run a tool of the host's in a pod's network and among its processes, and exit as it does.

    It sees the host's files, and the container's under /proc/1/root.

    \b
    Examples:
      covey debug web-0 -- tcpdump -n -i eth0 port 8080
      covey debug statefulset/web -- gdb -p 1
    """
    from covey.api.objects import key_of
    from covey.embedded.connection import with_client
    from covey.embedded.debug import exec_beside
    from covey.embedded.debug_request import request_pid
    from covey.ops.lookup import find_container

    async def work(client: "HttpClient") -> int:
        found, chosen = await find_container(client, pod, container, namespace)
        return await request_pid(client, key_of(found), chosen)

    directory = ClusterDirectory.at(dir)
    exec_beside(directory, with_client(directory, work), command)
