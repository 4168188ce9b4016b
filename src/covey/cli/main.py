"""The entry point of `covey`. Each command imports what it needs when it runs, so that start-up is quick."""

import gc
import logging
import os
import sys
from collections.abc import Iterable
from pkgutil import resolve_name

import typer

from covey.api.errors import CoveyError, root_cause
from covey.cli.common.help_format import HelpCommand
from covey.cli.common.output import print_error
from covey.cli.common.plain_values import PlainGroup

#: In the order of `--help`: each command's function, or its group of subcommands, in `covey.cli`.
_COMMANDS = {
    "up": "up:up",
    "dev": "dev:dev",
    "down": "down:down",
    "run": "run:run",
    "apply": "apply:apply",
    "wait": "wait:wait",
    "restart": "restart:restart",
    "status": "status:status",
    "logs": "logs:logs",
    "exec": "exec:execute",
    "debug": "debug:debug",
    "forward": "forward:forward",
    "why": "why:why",
    "timeline": "timeline:timeline",
    "route": "route:route",
    "snapshot": "snapshot:snapshot",
    "doctor": "doctor:doctor",
    "export": "export:export",
    "helm-plugin": "helm:helm_plugin",
    "operator": "operator:operator",
    "proxy": "proxy:proxy",
    "fault": "fault:app",
    "image": "image:app",
}
#: What follows the first argument of `run` belongs to the user's command.
_CONTEXT_SETTINGS = {"run": {"allow_interspersed_args": False}}


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"covey {version('covey')}")
        raise typer.Exit


def covey(
    _: bool = typer.Option(
        False, "--version", callback=_print_version, is_eager=True, help="Show the version."
    ),
) -> None:
    """Run StatefulSets and LeaderWorkerSets on this machine, with no Docker and no root.

    \b
    Examples:
      covey up -f app.yaml               # live status and logs, until Ctrl-C
      covey run -f app.yaml -- pytest    # a throwaway cluster around one command
      KUBECONFIG=.covey/kubeconfig kubectl get pods
    """


def create_app(names: Iterable[str] = _COMMANDS) -> typer.Typer:
    """Import the named commands, and no others."""
    app = typer.Typer(
        cls=PlainGroup, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
    )
    app.callback(context_settings={"help_option_names": ["-h", "--help"]})(covey)
    commands = []
    for name in names:
        target = resolve_name(f"covey.cli.{_COMMANDS[name]}")
        if isinstance(target, typer.Typer):
            app.add_typer(target, name=name)
            commands += target.registered_commands
        else:
            app.command(name, context_settings=_CONTEXT_SETTINGS.get(name))(target)
    for command in (*commands, *app.registered_commands):
        command.cls = HelpCommand
        command.short_help = (command.callback.__doc__ or "").partition("\n")[0]  # Click would truncate it
    return app


def _run() -> None:
    if not sys.argv[1:]:
        from covey.cli import helm

        if manifests := helm.piped_manifests():
            helm.post_render(manifests)
            return
    create_app(_COMMANDS.keys() & sys.argv[1:2] or _COMMANDS)(prog_name="covey")


def main() -> None:
    """Run a command, and print an expected error as one line instead of a traceback."""
    if sys.argv[1:2] not in (["operator"], ["proxy"]):  # these two run for months, on a budget of memory
        gc.set_threshold(100_000)  # or collecting takes half of a command's time in a large cluster
    logging.getLogger("covey").addHandler(logging.NullHandler())
    try:
        _run()
    except* BrokenPipeError:
        os._exit(141)  # SIGPIPE's code; a normal exit would fail again as it flushes stdout
    except* KeyboardInterrupt:  # in the post-renderer; Typer does the same for a command
        os._exit(130)
    except* (CoveyError, OSError) as failures:
        print_error(_error_message(root_cause(failures)))
    else:
        return
    sys.exit(1)  # inside `except*`, Python 3.11.2 would wrap this in a group and print it


def _error_message(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error) or "timed out"
