"""`covey restart` replaces the pods of workloads."""

from typing import Annotated

import typer

from covey.cli.common import options
from covey.cli.common.completion import complete_log_sources
from covey.cli.common.output import print_result
from covey.embedded.directory import ClusterDirectory


def restart(
    references: Annotated[
        list[str], typer.Argument(metavar="KIND/NAME...", autocompletion=complete_log_sources)
    ],
    namespace: options.Namespace = "default",
    dir: options.Dir = None,
) -> None:
    """Replace a workload's pods now, all at once. They keep their claims.

    \b
    Example:
      covey restart statefulset/web && covey wait statefulset/web
    """
    from covey.embedded.connection import with_client
    from covey.ops import restart as ops

    for line in with_client(ClusterDirectory.at(dir), lambda c: ops.restart(c, references, namespace)):
        print_result(line)
