"""`covey why` explains what an object is waiting for."""

import json

from covey.cli.common import options
from covey.cli.common.output import print_result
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
    from covey.ops.why.explain import explain_object

    reason = with_client(
        ClusterDirectory.at(dir), lambda client: explain_object(client, reference, namespace)
    )
    print_result(json.dumps(reason.as_json(), indent=2) if output is options.Format.JSON else reason)
