"""Options and arguments that several commands share."""

import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from covey.cli.common.completion import complete_log_sources, complete_pods


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


Dir = Annotated[
    Path | None,
    typer.Option(
        "--dir", metavar="DIR", help="The cluster's directory.  [default: $COVEY_DIR, else ./.covey]"
    ),
]
Files = Annotated[
    list[Path] | None,
    typer.Option(
        "--filename", "-f", metavar="PATH", help="A manifest file or folder, or - for standard input."
    ),
]
RequiredFiles = Annotated[
    list[Path], typer.Option("--filename", "-f", metavar="PATH", help="A file or folder, or - for stdin.")
]
Namespace = Annotated[
    str, typer.Option("--namespace", "-n", metavar="NAME", help="The namespace to work in.")
]
NamespaceOrAll = Annotated[
    str | None,
    typer.Option("--namespace", "-n", metavar="NAME", help="[default: default for a name, else all]"),
]
Container = Annotated[
    str,
    typer.Option(
        "--container",
        "-c",
        metavar="NAME",
        help="One of the pod's containers; by default, as kubectl chooses.",
    ),
]
Wait = Annotated[bool, typer.Option("--wait", help="Wait until every workload is ready.")]
Output = Annotated[Format, typer.Option("--output", "-o", help="json is for scripts.")]
Pod = Annotated[str, typer.Argument(metavar="POD", autocompletion=complete_pods)]
PodOrWorkload = Annotated[str, typer.Argument(metavar="POD|KIND/NAME", autocompletion=complete_log_sources)]

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_AMOUNT = r"([0-9]*\.?[0-9]+)(ms|s|m|h|$)"


def parse_duration(text: str) -> float:
    """Parse plain seconds, or a duration such as `1m30s` as kubectl's `--timeout` takes it."""
    seconds = sum(float(number) * _UNITS[unit or "s"] for number, unit in re.findall(_AMOUNT, text))
    if not re.fullmatch(f"(?:{_AMOUNT})+", text) or seconds >= 1e9:
        raise typer.BadParameter(f"{text!r} is not a time such as 30, 90s or 1m30s")
    return seconds


_DEFAULT_TIMEOUT = 120
Timeout = Annotated[
    float | None,
    typer.Option(
        parser=parse_duration,
        metavar="TIME",
        help=f"How long to wait: 30, 90s, 5m.  [default: {_DEFAULT_TIMEOUT}]",
    ),
]


def seconds_to_wait(timeout: float | None, *, wait: bool = True) -> float:
    if timeout is not None and not wait:
        raise typer.BadParameter("it has no effect without --wait", param_hint="--timeout")
    return _DEFAULT_TIMEOUT if timeout is None else timeout
