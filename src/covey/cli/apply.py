"""`covey apply` applies manifests, like `kubectl apply --server-side`."""

from collections.abc import Iterator
from contextlib import contextmanager

from covey.api.errors import CoveyError
from covey.cli.common import options
from covey.cli.common.cluster_flags import Entrypoints, Images, given_flags
from covey.cli.common.manifests import apply_documents, read_documents, wait_for_all
from covey.cli.common.output import print_note, print_result, print_warning
from covey.embedded.directory import ClusterDirectory
from covey.embedded.settings import add_rules, check_entrypoint_rules, check_image_rules


def apply(
    files: options.RequiredFiles,
    wait: options.Wait = False,
    timeout: options.Timeout = None,
    namespace: options.Namespace = "default",
    dir: options.Dir = None,
    images: Images = None,
    entrypoints: Entrypoints = None,
) -> None:
    """Create or update objects: all of them, or none.

    --image and --entrypoint go before the cluster's rules, for containers that start from now on.

    \b
    Examples:
      covey apply -f app.yaml --wait
      covey apply -f db.yaml --image 'mongo:*=host' --entrypoint 'mongo:*=mongod'
    """
    seconds, directory = options.seconds_to_wait(timeout, wait=wait), ClusterDirectory.at(dir)
    documents = read_documents(files)
    with _rules_added(directory, images, entrypoints):
        applied = apply_documents(directory, documents, namespace)
    for outcome in applied:
        print_result(outcome)
    if wait:
        wait_for_all(directory, seconds, applied)
        print_note("Every workload is ready.")


@contextmanager
def _rules_added(
    directory: ClusterDirectory, images: list[str] | None, entrypoints: list[str] | None
) -> Iterator[None]:
    """The rules stay, unless the block fails. An empty flag drops the earlier rules of its kind."""
    if not (given := given_flags(images, entrypoints)):
        yield
        return
    from covey.embedded.connection import with_client
    from covey.embedded.kubelet_requests import request_rules

    check_image_rules(given.get("images", ()))
    check_entrypoint_rules(given.get("entrypoints", ()))
    settings = directory.settings()
    before = {"images": settings.images, "entrypoints": settings.entrypoints}
    after = {
        name: add_rules(given.get(name, ()), () if "" in (texts or ()) else before[name])
        for name, texts in (("images", images), ("entrypoints", entrypoints))
    }
    with_client(directory, lambda client: request_rules(client, after))
    try:
        yield
    except BaseException:
        try:
            with_client(directory, lambda client: request_rules(client, before))
        except CoveyError as error:
            print_warning(f"the new image rules stay: {error}")
        raise
