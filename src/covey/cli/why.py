"""`covey why` explains what an object is waiting for."""

import json
from typing import Annotated

import typer

from covey.cli.common import options
from covey.cli.common.completion import complete_objects
from covey.cli.common.output import print_result
from covey.embedded.directory import ClusterDirectory


def why(
    reference: Annotated[
        str | None, typer.Argument(metavar="[KIND/NAME]", autocompletion=complete_objects)
    ] = None,
    output: options.Output = options.Format.TEXT,
    namespace: options.NamespaceOrAll = None,
    dir: options.Dir = None,
) -> None:
    """Say what an object waits for, down to the cause, and what to do.

    \b
    Examples:
      covey why                    # every workload that is not ready
      covey why statefulset/web
      covey why service/web
      covey why web-0              # a bare name is a pod's
    """
    from covey.embedded.connection import with_client
    from covey.ops.why.explain import explain_all, explain_object

    if reference is None:
        reasons = with_client(ClusterDirectory.at(dir), lambda client: explain_all(client, namespace or ""))
        if output is options.Format.JSON:
            print_result(json.dumps([reason.as_json() for reason in reasons], indent=2))
        else:
            print_result("\n".join(map(str, reasons)) or "Every workload is ready.")
        return
    reason = with_client(
        ClusterDirectory.at(dir), lambda client: explain_object(client, reference, namespace or "default")
    )
    print_result(json.dumps(reason.as_json(), indent=2) if output is options.Format.JSON else reason)
