"""Warns that a resumed cluster's host containers get another working directory or PATH."""

from covey.cli.common.output import print_warning
from covey.embedded.directory import ClusterDirectory


def warn_of_host_change(directory: ClusterDirectory, change: str) -> None:
    if not change:
        return
    from covey.api.pods import has_run_host_image
    from covey.api.resources import PODS
    from covey.embedded.connection import with_client

    pods = with_client(directory, lambda client: client.list(PODS)).items
    if any(map(has_run_host_image, pods)):
        print_warning(f"host containers may not find their programs and files: {change}")
