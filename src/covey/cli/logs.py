"""`covey logs` prints container logs, like `kubectl logs`."""

from contextlib import suppress
from typing import Annotated

import typer

from covey.cli.common import options
from covey.cli.common.completion import complete_log_sources
from covey.embedded.directory import ClusterDirectory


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

    log_options = LogOptions(follow=follow, previous=previous, tail_lines=tail)
    with suppress(KeyboardInterrupt):
        with_client(
            ClusterDirectory.at(dir),
            lambda client: print_logs(client, target, namespace, container, log_options),
        )
