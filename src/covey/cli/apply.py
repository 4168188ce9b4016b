"""`covey apply` applies manifests, like `kubectl apply --server-side`."""

from covey.cli.common import options
from covey.cli.common.manifests import apply_documents, read_documents, wait_for_all
from covey.cli.common.output import print_note, print_result
from covey.embedded.directory import ClusterDirectory


def apply(
    files: options.RequiredFiles,
    wait: options.Wait = False,
    timeout: options.Timeout = None,
    namespace: options.Namespace = "default",
    dir: options.Dir = None,
) -> None:
    """Create or update objects: all of them, or none.

    \b
    Example:
      covey apply -f app.yaml --wait
    """
    seconds, directory = options.seconds_to_wait(timeout, wait=wait), ClusterDirectory.at(dir)
    for outcome in apply_documents(directory, read_documents(files), namespace):
        print_result(outcome)
    if wait:
        wait_for_all(directory, seconds)
        print_note("Every workload is ready.")
