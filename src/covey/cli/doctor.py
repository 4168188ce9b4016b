"""`covey doctor` checks that this host can run pods."""

import typer

from covey.cli.common.output import print_result
from covey.embedded.doctor import run_checks


def doctor() -> None:
    """Say what this machine lacks, and the command that fixes it."""
    results = list(run_checks())
    for result in results:
        if result.problem:
            print_result(f"{'MISSING' if result.required else 'note':8}{result}")
        else:
            print_result(f"{'ok':8}{result.subject}")
    raise typer.Exit(int(any(result.problem and result.required for result in results)))
