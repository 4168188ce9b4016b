"""The entry point of `covey`. Each command imports what it needs when it runs, so that start-up is quick."""

import gc
import logging
import os
import sys

import typer

from covey.api.errors import CoveyError, root_cause
from covey.cli import (
    apply,
    debug,
    dev,
    doctor,
    down,
    exec,
    export,
    fault,
    forward,
    helm,
    image,
    logs,
    operator,
    proxy,
    restart,
    route,
    run,
    snapshot,
    status,
    timeline,
    up,
    wait,
    why,
)
from covey.cli.common.help_format import HelpCommand
from covey.cli.common.output import print_error

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"covey {version('covey')}")
        raise typer.Exit


@app.callback(context_settings={"help_option_names": ["-h", "--help"]})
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


_ENDS_WITH_A_COMMAND = {"allow_interspersed_args": False}

app.command()(up.up)
app.command()(dev.dev)
app.command()(down.down)
app.command(context_settings=_ENDS_WITH_A_COMMAND)(run.run)
app.command()(apply.apply)
app.command()(wait.wait)
app.command()(restart.restart)
app.command()(status.status)
app.command()(logs.logs)
app.command("exec")(exec.execute)
app.command()(debug.debug)
app.command()(forward.forward)
app.command()(why.why)
app.command()(timeline.timeline)
app.command()(route.route)
app.command()(snapshot.snapshot)
app.add_typer(fault.app, name="fault")
app.add_typer(image.app, name="image")
app.command()(doctor.doctor)
app.command()(export.export)
app.command()(helm.helm_plugin)
app.command()(operator.operator)
app.command()(proxy.proxy)

for _group in (app, fault.app, image.app):
    for _command in _group.registered_commands:
        _command.cls = HelpCommand
        _command.short_help = (_command.callback.__doc__ or "").partition("\n")[0]  # Click would truncate it


def main() -> None:
    """Run a command, and print an expected error as one line instead of a traceback."""
    if sys.argv[1:2] not in (["operator"], ["proxy"]):  # these two run for months, on a budget of memory
        gc.set_threshold(100_000)  # or collecting takes half of a command's time in a large cluster
    logging.getLogger("covey").addHandler(logging.NullHandler())
    try:
        if manifests := helm.piped_manifests():
            helm.post_render(manifests)
        else:
            app(prog_name="covey")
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
