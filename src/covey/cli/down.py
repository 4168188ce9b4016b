"""`covey down` stops a cluster."""

from typing import Annotated

import typer

from covey.cli.common import options
from covey.cli.common.output import print_note
from covey.embedded.directory import ClusterDirectory


def down(
    purge: Annotated[
        bool, typer.Option("--purge", help="Also remove DIR, with its state and volumes.")
    ] = False,
    dir: options.Dir = None,
) -> None:
    """Stop every process of the cluster. State and volumes stay unless purged."""
    from covey.embedded.launcher import stop_cluster
    from covey.embedded.purge import remove_if_empty

    directory = ClusterDirectory.at(dir)
    if not directory.has_cluster():
        if purge:
            remove_if_empty(directory)  # a purge's last step
        print_note(f"There is no cluster in {directory.path}.")
        return
    stop_cluster(directory, purge=purge)
    print_note(
        f"Stopped, and removed {directory.path}." if purge else "Stopped. `covey up` resumes this cluster."
    )
