"""`covey dev` is `covey up` in the foreground, which also acts on each file that is saved."""

import inspect
import os
import signal
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from covey.cli.up import up
from covey.embedded.directory import ClusterDirectory

_ONLY_FOR_UP = ("detach", "wait", "timeout")


def dev(
    ctx: typer.Context,
    files: Annotated[
        list[Path], typer.Option("--filename", "-f", metavar="PATH", help="A manifest file or folder.")
    ],
    watch: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATH[=KIND/NAME]",
            help="A change here restarts that workload, or every one with a host container.",
        ),
    ] = None,
    build: Annotated[
        str | None, typer.Option(metavar="COMMAND", help="A shell command to run before each restart.")
    ] = None,
    **flags: Any,
) -> None:
    """Run a cluster, apply saved manifests, and restart pods on saved code.

    \b
    Examples:
      covey dev -f app.yaml --watch src
      covey dev -f manifests/ --watch cmd=statefulset/web --build 'go build -o bin/ ./...'
    """
    from covey.ops.dev.loop import DevLoop
    from covey.ops.dev.planner import parse_watch

    if Path("-") in files:
        raise typer.BadParameter("standard input cannot be watched; give a file", param_hint="--filename")
    if build is not None and not watch:
        raise typer.BadParameter("it has no effect without --watch", param_hint="--build")
    watches = [parse_watch(text, os.path.exists) for text in watch or ()]
    directory = ClusterDirectory.at(flags["dir"])
    loop = DevLoop(list(map(str, files)), watches, build, flags["namespace"], directory.path)

    def foreground(directory: ClusterDirectory, *, logs: bool) -> None:
        from covey.cli.common.live_view import show_live
        from covey.embedded.connection import with_client_until_signal

        try:  # a build has its own session, so a signal that ended this process at once would leave it
            with_client_until_signal(
                directory, lambda client: show_live(client, logs=logs, beside=partial(loop.run, client))
            )
        except SystemExit as stop:
            if stop.code != 128 + signal.SIGINT:  # Ctrl-C is the normal end, as for `up`
                raise

    ctx.obj = foreground
    up(ctx, files=files, **flags)


def _with_flags_of_up() -> inspect.Signature:
    """Typer reads a command's flags from its signature, so `dev` has whichever `up` has."""
    own = {name: p for name, p in inspect.signature(dev).parameters.items() if p.kind is not p.VAR_KEYWORD}
    shared = (p for name, p in inspect.signature(up).parameters.items() if name not in (*own, *_ONLY_FOR_UP))
    return inspect.Signature([*own.values(), *shared])


vars(dev)["__signature__"] = _with_flags_of_up()
