"""`doctor`."""

import typer

from covey.cli.output import say
from covey.embedded.doctor import examine


def doctor() -> None:
    """Say what this machine lacks, and the command that mends it."""
    findings = list(examine())
    for finding in findings:
        if finding.problem:
            say(f"{'MISSING' if finding.essential else 'note':8}{finding}")
        else:
            say(f"{'ok':8}{finding.subject}")
    raise typer.Exit(int(any(finding.problem and finding.essential for finding in findings)))
