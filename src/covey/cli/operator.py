"""`covey operator` runs covey's controllers on real Kubernetes."""

from enum import StrEnum
from functools import partial
from typing import Annotated

import typer

from covey.cli.common.daemon_flags import Kubeconfig, KubeContext, Listen, parse_listen_address


class Only(StrEnum):
    BURST = "burst"


def operator(
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
    only: Annotated[
        Only | None, typer.Option(help="Leave LeaderWorkerSets to upstream's controller.")
    ] = None,
    listen: Listen = None,
) -> None:
    """Run LeaderWorkerSets, DisaggregatedSets and burst on real Kubernetes.

    \b
    Examples:
      covey operator --kubeconfig ~/.kube/config --context staging
      covey operator --only burst --listen :8080    # in a pod
    """
    from covey.client.kubeconfig import load_kubeconfig
    from covey.operator.daemon import run_daemon
    from covey.operator.manager import run_operator

    address = parse_listen_address(listen)
    run_daemon(
        partial(run_operator, only_burst=only is Only.BURST), load_kubeconfig(kubeconfig, context), address
    )
