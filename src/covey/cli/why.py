"""`covey why` explains what an object is waiting for."""

import json

from covey.cli import options
from covey.cli.output import say
from covey.embedded.directory import ClusterDirectory


def why(
    reference: options.Reference,
    output: options.Output = options.Format.TEXT,
    namespace: options.Namespace = "default",
    dir: options.Dir = None,
) -> None:
    """Say what an object waits for, down to the cause, and what to do.

    \b
    Examples:
      covey why statefulset/web
      covey why service/web
      covey why web-0              # a bare name is a pod's
    """
    from covey.embedded.connection import with_client
    from covey.ops.why.command import explain_object

    reason = with_client(
        ClusterDirectory.at(dir), lambda client: explain_object(client, reference, namespace)
    )
    say(json.dumps(reason.as_json(), indent=2) if output is options.Format.JSON else reason)
