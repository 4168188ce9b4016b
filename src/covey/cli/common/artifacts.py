"""`--artifacts`, which saves the evidence of a failed command before its cluster goes."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated

import typer

from covey.api.errors import CoveyError
from covey.cli.common.output import print_note, print_warning
from covey.embedded.directory import ClusterDirectory

Artifacts = Annotated[
    Path | None,
    typer.Option(
        "--artifacts",
        metavar="DIR",
        file_okay=False,
        help="After a failure, save the timeline, the logs and the objects there.",
    ),
]


@contextmanager
def artifacts_on_failure(directory: ClusterDirectory, destination: Path | None) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if destination and not (isinstance(error, typer.Exit) and error.exit_code == 0):
            _save(directory, destination)
        raise


def _save(directory: ClusterDirectory, destination: Path) -> None:
    from covey.embedded.connection import with_client
    from covey.ops.artifacts import read_live_state, save_artifacts

    live = None
    with suppress(CoveyError, TimeoutError):  # what is on disk still tells why the cluster stopped
        live = with_client(directory, read_live_state)
    try:
        page = save_artifacts(directory.path, live, destination, "covey run")
    except CoveyError as error:  # the command's own failure is the one to exit with
        print_warning(str(error))
    else:
        print_note(f"covey saved artifacts. Start with {page}")
