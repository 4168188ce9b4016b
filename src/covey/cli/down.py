"""`covey down` stops a cluster."""

from typing import Annotated, Literal

import typer

from covey.cli.common import options
from covey.cli.common.killed_warning import forget_killed, warn_of_killed
from covey.cli.common.output import print_note
from covey.embedded.directory import ClusterDirectory


def down(
    purge: Annotated[
        bool, typer.Option("--purge", help="Also remove DIR, with its state and volumes.")
    ] = False,
    grace: Annotated[
        str | None,
        typer.Option(
            metavar="TIME|pod",
            help="How long pods get after SIGTERM. pod: each one's own period, with preStop.  [default: 3s]",
        ),
    ] = None,
    dir: options.Dir = None,
) -> None:
    """Stop every process of the cluster. State and volumes stay unless purged.

    \b
    Examples:
      covey down --grace 60s
      covey down --grace pod
    """
    from covey.embedded.launcher import stop_cluster
    from covey.embedded.purge import remove_if_empty

    directory, wanted = ClusterDirectory.at(dir), None if grace is None else _parse_grace(grace)
    if not directory.has_cluster():
        if purge:
            remove_if_empty(directory)  # an interrupted purge may have left it
        print_note(f"There is no cluster in {directory.path}.")
        return
    forget_killed(directory)
    stop_cluster(directory, purge=purge, grace=0 if wanted is None else _set_grace(directory, wanted))
    remedy = "`covey down --grace 60s` waits longer, and `--grace pod` for each pod's own period"
    warn_of_killed(directory, remedy if wanted is None else "a longer --grace gives them more time")
    print_note(
        f"Stopped, and removed {directory.path}." if purge else "Stopped. `covey up` resumes this cluster."
    )


def _parse_grace(text: str) -> float | Literal["pod"]:
    try:
        return "pod" if text == "pod" else options.parse_duration(text)
    except typer.BadParameter:
        raise typer.BadParameter(
            f"{text!r} is not a time such as 60s, or pod", param_hint="--grace"
        ) from None


def _set_grace(directory: ClusterDirectory, grace: float | Literal["pod"]) -> float:
    """Return the longest that a pod may take."""
    from covey.embedded.connection import with_client
    from covey.embedded.kubelet_requests import request_grace

    if not directory.is_running():
        return 0
    return with_client(directory, lambda client: request_grace(client, grace))
