"""Saves a Cluster's artifacts, when asked and when its `with` block fails."""

import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from sys import modules
from typing import TYPE_CHECKING

from covey.api.errors import CoveyError
from covey.ops.artifacts import read_live_state, save_artifacts

if TYPE_CHECKING:
    from covey.testing.cluster import Cluster


def save_cluster_artifacts(cluster: "Cluster", destination: Path, title: str = "covey") -> Path:
    directory, live = cluster.dir, None
    with suppress(CoveyError, TimeoutError):  # what is on disk still tells why the cluster stopped
        live = cluster._client.call(read_live_state)
    return save_artifacts(directory, live, destination, title)


def save_and_say_where(cluster: "Cluster", new_directory: Callable[[], Path], title: str) -> str:
    """Raises nothing, since the failure that called for the artifacts is the one to show."""
    try:
        return f"covey saved artifacts. Start with {save_cluster_artifacts(cluster, new_directory(), title)}"
    except Exception as error:
        return f"covey saved no artifacts: {error}"


def report_failure(cluster: "Cluster", error: BaseException) -> None:
    """Handles the exception that ends a `with Cluster()` block, while the cluster still runs."""
    plugin = modules.get("covey.testing.pytest_plugin")
    if plugin and plugin.report_with_block(cluster, error):
        return
    if isinstance(error, Exception) and type(error).__name__ != "SkipTest":
        title = f"{type(error).__name__}: {error}".partition("\n")[0][:200]
        error.add_note(save_and_say_where(cluster, _temporary_directory, title))


def _temporary_directory() -> Path:
    return Path(tempfile.mkdtemp(prefix="covey-artifacts-"))
