"""`covey proxy` runs covey's service proxy on a node of real Kubernetes."""

from functools import partial
from typing import Annotated

import typer

from covey.cli.common.daemon_flags import Kubeconfig, KubeContext, Listen, parse_listen_address


def proxy(
    node: Annotated[str, typer.Option(metavar="NAME", help="The node that this machine is.")] = "",
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
    listen: Listen = None,
    cleanup: Annotated[bool, typer.Option("--cleanup", help="Remove the proxy's rules, and exit.")] = False,
) -> None:
    """Serve label affinity on a node of real Kubernetes, beside kube-proxy.

    It writes to this machine's nftables, and its rules stay when it stops.

    \b
    Examples:
      covey proxy --kubeconfig proxy.conf --node worker-1
      covey proxy --cleanup
    """
    import asyncio

    from covey.client.kubeconfig import load_kubeconfig
    from covey.operator.daemon import run_daemon
    from covey.operator.node_proxy import clean_up_node_proxy, run_node_proxy

    address = parse_listen_address(listen)
    if cleanup:
        asyncio.run(clean_up_node_proxy())
    elif node:
        run_daemon(partial(run_node_proxy, node=node), load_kubeconfig(kubeconfig, context), address)
    else:
        raise typer.BadParameter("name the node that this machine is", param_hint="--node")
