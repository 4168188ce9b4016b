"""`covey snapshot` copies a running cluster."""

import shlex
from typing import Annotated

import typer

from covey.cli.common import options
from covey.cli.common.output import print_note
from covey.embedded.directory import ClusterDirectory


def snapshot(
    path: Annotated[str, typer.Argument(metavar="PATH", help="A new directory.")], dir: options.Dir = None
) -> None:
    """Save the objects, volumes and flags of one instant, to start other clusters from.

    \b
    Examples:
      covey snapshot seeded
      covey up --from seeded --dir copy
    """
    from covey.embedded.connection import with_client
    from covey.embedded.snapshot.request import request_snapshot

    with_client(ClusterDirectory.at(dir), lambda client: request_snapshot(client, path))
    print_note(f"Saved. To start a copy: covey up --from {shlex.quote(path)} --dir NEW_DIR")
