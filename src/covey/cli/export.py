"""`covey export` rewrites manifests for real Kubernetes."""

import sys

from covey.cli.common import options
from covey.cli.common.manifests import read_documents
from covey.cli.common.output import print_warning


def export(
    files: options.RequiredFiles,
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
        print_warning(warning)
    sys.stdout.buffer.write("---\n".join(map(write_yaml, objects)).encode())
    sys.stdout.flush()
