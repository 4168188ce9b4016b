"""The steps that commands take for `-f` and `--wait`: read manifests, apply them, and wait."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from covey.cli.common.output import print_warning
from covey.embedded.directory import ClusterDirectory

if TYPE_CHECKING:
    from covey.api.manifest.parse import Document


def read_documents(files: Sequence[Path] | None) -> list["Document"]:
    if not files:
        return []
    from covey.ops.manifest_files import read_manifests

    return read_manifests([str(path) for path in files])


def apply_documents(
    directory: ClusterDirectory, documents: Sequence["Document"], namespace: str
) -> Sequence[object]:
    if not documents:
        return ()
    from covey.embedded.connection import with_client_until_signal
    from covey.ops.apply import apply

    return with_client_until_signal(
        directory, lambda client: apply(client, documents, namespace, print_warning)
    )


def wait_for_all(directory: ClusterDirectory, timeout: float) -> None:
    from covey.embedded.connection import with_client
    from covey.ops.wait import wait_ready

    with_client(directory, lambda client: wait_ready(client, None, timeout))
