"""`covey status` prints an overview of the cluster."""

import json
from contextlib import suppress
from typing import Annotated

import typer

from covey.cli.common import options
from covey.cli.common.output import print_warning
from covey.embedded.directory import ClusterDirectory


def status(
    watch: Annotated[
        bool, typer.Option("--watch", "-w", help="Keep the picture current, until Ctrl-C.")
    ] = False,
    output: options.Output = options.Format.TEXT,
    dir: options.Dir = None,
) -> None:
    """Draw the cluster: sets, groups and pods by zone, Services, restart loops and faults.

    A pod appears under its DNS name when it has one.

    \b
    Example:
      covey status -o json | jq '.workloads[].pods[].ip'
    """
    from covey.embedded.connection import with_client
    from covey.ops.status_reader import read_overview

    directory = ClusterDirectory.at(dir)
    if warning := directory.unowned_data_warning():
        print_warning(warning)
    if watch:
        from covey.cli.common.live_view import show_live

        if output is options.Format.JSON:
            raise typer.BadParameter("--watch draws text; for JSON events, use `kubectl get -w -o json`")
        with suppress(KeyboardInterrupt):
            with_client(directory, lambda client: show_live(client, logs=False))
        return
    view = with_client(directory, read_overview)
    if output is options.Format.JSON:
        print(json.dumps(view, indent=2))
    else:
        from covey.cli.common.status_table import make_console, print_overview

        print_overview(make_console(), view)
