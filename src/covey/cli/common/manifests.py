"""The steps that commands take for `-f` and `--wait`: read manifests, apply them, and wait."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from covey.cli.common.output import print_warning
from covey.embedded.directory import ClusterDirectory

if TYPE_CHECKING:
    from covey.api.manifest.parse import Document
    from covey.ops.apply_undo import Applied


def read_documents(files: Sequence[Path] | None) -> list["Document"]:
    if not files:
        return []
    from covey.ops.manifest_files import read_manifests

    return read_manifests([str(path) for path in files])


def apply_documents(
    directory: ClusterDirectory, documents: Sequence["Document"], namespace: str
) -> Sequence["Applied"]:
    if not documents:
        return ()
    from covey.embedded.connection import with_client_until_signal
    from covey.ops.apply import apply

    return with_client_until_signal(
        directory, lambda client: apply(client, documents, namespace, print_warning)
    )


def wait_for_all(
    directory: ClusterDirectory, timeout: float, applied: Sequence["Applied"] | None = None
) -> None:
    """With `applied`, any other workload that has already failed only earns a warning."""
    from covey.embedded.connection import with_client
    from covey.ops.wait import earlier_failures, wait_ready

    excuse = None if applied is None else earlier_failures([each.after for each in applied], print_warning)
    with_client(directory, lambda client: wait_ready(client, None, timeout, excuse=excuse))
