"""`up`, `down` and `run`."""

import os
import shlex
import sys
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from covey.cli import options
from covey.cli.output import note, say, warn
from covey.embedded.directory import ClusterDirectory
from covey.embedded.launcher import Launch, stop
from covey.embedded.settings import parse_image_rule

if TYPE_CHECKING:
    from covey.api.manifest.parse import Document


def up(
    files: options.Files = None,
    detach: Annotated[
        bool, typer.Option("--detach", "-d", help="Return once the files are accepted.")
    ] = False,
    wait: Annotated[
        bool, typer.Option("--wait", help="Detach, and return once every workload is ready.")
    ] = False,
    timeout: options.Timeout = None,
    namespace: options.Namespace = "default",
    dir: options.Dir = None,
    nodes: options.Nodes = None,
    zones: options.Zones = None,
    images: options.Images = None,
    offline: options.Offline = None,
    simulate: options.Simulate = None,
    fast_probes: options.FastProbes = None,
) -> None:
    """Start a cluster, or resume the one in DIR with the flags that it had.

    \b
    Examples:
      covey up -f app.yaml
      covey up --detach --wait -f manifests/ --nodes 6
      helm template ./chart | covey up -f - --image '*/etcd:*=host'
    """
    seconds = options.seconds_to_wait(timeout, wait=wait)
    flags = _flags(
        images, nodes=nodes, zones=zones, offline=offline, simulate=simulate, fast_probes=fast_probes
    )
    documents, directory = read_documents(files), ClusterDirectory.at(dir)
    with closing(Launch(directory, flags)) as launch:
        launch.wait_until_serving(needs_client=bool(documents) or wait or not detach)
        for outcome in apply_documents(directory, documents, namespace):
            say(outcome)
        note(f"The cluster is up. For kubectl: export KUBECONFIG={shlex.quote(str(directory.kubeconfig))}")
        if not (detach or wait):
            from covey.cli.common.live_view import show_live
            from covey.embedded.connection import with_client

            with suppress(KeyboardInterrupt):
                with_client(
                    directory, lambda client: show_live(client, logs=not directory.settings().simulate)
                )
            note("Stopping. `covey up` resumes this cluster.")
            return
        launch.detach()
    if wait:
        wait_for_all(directory, seconds)
        note("Every workload is ready.")


def down(
    purge: Annotated[
        bool, typer.Option("--purge", help="Also remove DIR, with its state and volumes.")
    ] = False,
    dir: options.Dir = None,
) -> None:
    """Stop every process of the cluster. State and volumes stay unless purged."""
    directory = ClusterDirectory.at(dir)
    if not directory.holds_cluster():
        note(f"There is no cluster in {directory.path}.")
        return
    stop(directory, purge=purge, graceful=not purge)
    note(f"Stopped, and removed {directory.path}." if purge else "Stopped. `covey up` resumes this cluster.")


def run(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...")],
    files: options.Files = None,
    timeout: options.Timeout = None,
    namespace: options.Namespace = "default",
    dir: Annotated[Path | None, typer.Option("--dir", metavar="DIR", help="A new directory to use.")] = None,
    nodes: options.Nodes = None,
    zones: options.Zones = None,
    images: options.Images = None,
    offline: options.Offline = None,
    simulate: options.Simulate = None,
    fast_probes: options.FastProbes = None,
) -> None:
    """Run a command inside a throwaway cluster's network, once all is ready, and exit as it does.

    \b
    Examples:
      covey run -f app.yaml -- curl web-0.web:8080
      covey run -f app.yaml --fast-probes -- pytest
    """
    flags = _flags(
        images, nodes=nodes, zones=zones, offline=offline, simulate=simulate, fast_probes=fast_probes
    )
    documents = read_documents(files)
    with closing(Launch.throwaway(flags, dir, guest=True)) as launch:
        launch.wait_until_serving()
        apply_documents(launch.directory, documents, namespace)
        wait_for_all(launch.directory, options.seconds_to_wait(timeout))
        raise typer.Exit(_run_guest(launch, command))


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
    from covey.embedded.connection import with_client
    from covey.ops.apply import apply

    return with_client(directory, lambda client: apply(client, documents, namespace, warn))


def wait_for_all(directory: ClusterDirectory, timeout: float) -> None:
    from covey.embedded.connection import with_client
    from covey.ops.wait import wait_ready

    with_client(directory, lambda client: wait_ready(client, None, timeout))


def _flags(images: list[str] | None, **others: Any) -> dict[str, Any]:
    flags = {name: value for name, value in others.items() if value is not None}
    return {**flags, "images": tuple(map(parse_image_rule, filter(None, images)))} if images else flags


def _run_guest(launch: Launch, command: list[str]) -> int:
    from covey.embedded.run_command import become, wait_passing_signals

    directory = launch.directory
    os.environ.update(KUBECONFIG=str(directory.kubeconfig), COVEY_DIR=str(directory.path))
    if namespaces := launch.guest_namespaces:
        joining = [*map(str, namespaces), str(directory.path)]
        command = [sys.executable, "-P", "-m", "covey.embedded.run_command", *joining, *command]
    if (child := os.fork()) == 0:
        become(command)
    return wait_passing_signals(child)
