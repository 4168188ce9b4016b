"""`covey export` rewrites manifests for real Kubernetes."""

import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from covey.cli.common import options
from covey.cli.common.manifests import read_documents
from covey.cli.common.output import print_warning

if TYPE_CHECKING:
    from covey.api.manifest.parse import Document


def export(
    files: options.RequiredFiles,
    check: Annotated[
        bool,
        typer.Option(
            "--check",
            help="Print no manifest. Exit with 1 if one would mean something else on Kubernetes, even with "
            "the operator and the proxy.",
        ),
    ] = False,
) -> None:
    """Print manifests for real Kubernetes, and warn of whatever changes meaning there.

    \b
    Examples:
      covey export -f app.yaml | kubectl apply -f -
      helm template ./chart | covey export --check -f -
      helm install app ./chart --post-renderer covey    # for Helm 4, see helm-plugin
    """
    from covey.ops.export import check_all

    if check:
        check_all(read_documents(files))
    else:
        print_exported(read_documents(files), print_warning)


def print_exported(documents: Sequence["Document"], warn: Callable[[str], None]) -> None:
    from covey.api.manifest.yaml_writer import write_yaml
    from covey.ops.export import export_all

    objects, findings = export_all(documents)
    for finding in findings:
        warn(finding.text)
    sys.stdout.buffer.write("---\n".join(map(write_yaml, objects)).encode())
    sys.stdout.flush()
