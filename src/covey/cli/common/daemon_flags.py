"""The flags that `covey operator` and `covey proxy` share."""

import re
from pathlib import Path
from typing import Annotated

import typer

_LABEL = "[0-9A-Za-z-]{1,63}"
_HOST = rf"{_LABEL}(?:\.{_LABEL})*\.?"
_IPV6 = r"[0-9A-Fa-f:]{2,39}(?:\.[0-9]{1,3}){0,3}"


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


def parse_listen_address(listen: str | None) -> tuple[str, int] | None:
    if listen is None:
        return None
    found = re.fullmatch(rf"(?:\[({_IPV6})\]|({_HOST}|)):([0-9]{{1,5}})", listen)
    if not found or int(found[3]) > 65535:
        raise typer.BadParameter(f"{listen!r} is not like :8080 or 127.0.0.1:8080", param_hint="--listen")
    return found[1] or found[2], int(found[3])
