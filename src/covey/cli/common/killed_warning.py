"""Warns of the pods that a stopping cluster had to kill."""

from contextlib import suppress

from covey.cli.common.output import print_warning
from covey.embedded.directory import ClusterDirectory

_PODS_NAMED = 10


def forget_killed(directory: ClusterDirectory) -> None:
    """Call this before a stop, or an earlier stop's pods may be named."""
    with suppress(OSError):
        directory.killed_list.unlink()


def warn_of_killed(directory: ClusterDirectory, remedy: str) -> None:
    try:
        keys = directory.killed_list.read_text(errors="replace").splitlines()
    except OSError:
        return
    forget_killed(directory)
    if killed := sorted(key.removeprefix("default/") for key in keys):
        from covey.ops.names import join_names

        print_warning(f"killed {join_names(killed, _PODS_NAMED)}, which had not stopped in time; {remedy}")
