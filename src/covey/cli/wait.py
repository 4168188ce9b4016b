"""`covey wait` waits until workloads are ready."""

from typing import TYPE_CHECKING, Annotated

import typer

from covey.cli.common import options
from covey.cli.common.completion import complete_log_sources
from covey.cli.common.output import print_note
from covey.embedded.directory import ClusterDirectory

if TYPE_CHECKING:
    from covey.client.http import HttpClient


def wait(
    references: Annotated[
        list[str] | None, typer.Argument(metavar="[KIND/NAME]...", autocompletion=complete_log_sources)
    ] = None,
    timeout: options.Timeout = None,
    namespace: options.NamespaceOrAll = None,
    dir: options.Dir = None,
) -> None:
    """Wait until these workloads, or all, are ready. If time runs out, say why.

    \b
    Examples:
      covey wait
      covey wait statefulset/web job/migrate --timeout 5m
    """
    from covey.embedded.connection import with_client
    from covey.ops.lookup import require_namespace
    from covey.ops.wait import find_workload, wait_ready

    async def work(client: "HttpClient") -> None:
        await require_namespace(client, namespace)
        named = [await find_workload(client, text, namespace or "default") for text in references or ()]
        await wait_ready(client, named or None, options.seconds_to_wait(timeout), namespace or "")

    with_client(ClusterDirectory.at(dir), work)
    print_note("\n".join(f"{text} is ready." for text in references or ["Every workload"]))
