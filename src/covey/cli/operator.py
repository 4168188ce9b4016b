"""`operator`, `proxy` and `export`: covey's features on real Kubernetes."""

import re
import sys
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from covey.cli.output import warn
from covey.cli.up import read_documents

_LABEL = "[0-9A-Za-z-]{1,63}"
_HOST = rf"{_LABEL}(?:\.{_LABEL})*\.?"
_IPV6 = r"[0-9A-Fa-f:]{2,39}(?:\.[0-9]{1,3}){0,3}"


class Only(StrEnum):
    BURST = "burst"


Kubeconfig = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="The cluster to serve.  [default: $KUBECONFIG, else this pod's]"),
]
KubeContext = Annotated[
    str | None, typer.Option(metavar="NAME", help="A context other than the kubeconfig's current one.")
]
Listen = Annotated[
    str | None, typer.Option(metavar="[HOST]:PORT", help="Serve /healthz, /readyz and /metrics here.")
]


def operator(
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
    only: Annotated[
        Only | None, typer.Option(help="Leave LeaderWorkerSets to upstream's controller.")
    ] = None,
    listen: Listen = None,
) -> None:
    """Run LeaderWorkerSets and burst on real Kubernetes.

    \b
    Examples:
      covey operator --kubeconfig ~/.kube/config --context staging
      covey operator --only burst --listen :8080    # in a pod
    """
    from covey.client.kubeconfig import load_kubeconfig
    from covey.operator.daemon import run_daemon
    from covey.operator.manager import operate

    address = _address(listen)
    run_daemon(partial(operate, only_burst=only is Only.BURST), load_kubeconfig(kubeconfig, context), address)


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
    from covey.operator.node_proxy import clean_node, proxy_node

    address = _address(listen)
    if cleanup:
        asyncio.run(clean_node())
    elif node:
        run_daemon(partial(proxy_node, node=node), load_kubeconfig(kubeconfig, context), address)
    else:
        raise typer.BadParameter("name the node that this machine is", param_hint="--node")


def export(
    files: Annotated[
        list[Path], typer.Option("--filename", "-f", metavar="PATH", help="A file or folder, or - for stdin.")
    ],
) -> None:
    """Print manifests for real Kubernetes, and warn of whatever changes meaning there.

    \b
    Example:
      covey export -f app.yaml | kubectl apply -f -
    """
    from covey.api.manifest.yaml_writer import write_yaml
    from covey.ops.export import export_all

    objects, warnings = export_all(read_documents(files))
    for warning in warnings:
        warn(warning)
    sys.stdout.buffer.write("---\n".join(map(write_yaml, objects)).encode())
    sys.stdout.flush()


def _address(listen: str | None) -> tuple[str, int] | None:
    if listen is None:
        return None
    found = re.fullmatch(rf"(?:\[({_IPV6})\]|({_HOST}|)):([0-9]{{1,5}})", listen)
    if not found or int(found[3]) > 65535:
        raise typer.BadParameter(f"{listen!r} is not like :8080 or 127.0.0.1:8080", param_hint="--listen")
    return found[1] or found[2], int(found[3])
