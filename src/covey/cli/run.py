"""`covey run` runs one command inside a temporary cluster."""

import os
import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from covey.cli.common import options
from covey.cli.common.artifacts import Artifacts, artifacts_on_failure
from covey.cli.common.cluster_flags import (
    ClockFaults,
    DiskFaults,
    Entrypoints,
    FastProbes,
    Images,
    NetworkPolicy,
    Nodes,
    Offline,
    PodMaxPids,
    Simulate,
    Snapshot,
    Strict,
    Webhooks,
    Zones,
    given_flags,
)
from covey.cli.common.manifests import apply_documents, read_documents, wait_for_all

if TYPE_CHECKING:
    from covey.embedded.launcher import ClusterProcess


def run(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...")],
    files: options.Files = None,
    timeout: options.Timeout = None,
    namespace: options.Namespace = "default",
    dir: Annotated[Path | None, typer.Option("--dir", metavar="DIR", help="A new directory to use.")] = None,
    snapshot: Snapshot = None,
    artifacts: Artifacts = None,
    nodes: Nodes = None,
    zones: Zones = None,
    images: Images = None,
    entrypoints: Entrypoints = None,
    offline: Offline = None,
    simulate: Simulate = None,
    fast_probes: FastProbes = None,
    disk_faults: DiskFaults = None,
    clock_faults: ClockFaults = None,
    pod_max_pids: PodMaxPids = None,
    strict: Strict = None,
    webhooks: Webhooks = None,
    network_policy: NetworkPolicy = None,
) -> None:
    """Run a command inside a throwaway cluster's network, once all is ready, and exit as it does.

    \b
    Examples:
      covey run -f app.yaml -- curl web-0.web:8080
      covey run -f app.yaml --fast-probes -- pytest
    """
    from covey.embedded.launcher import ClusterProcess

    flags = given_flags(
        images,
        entrypoints,
        nodes=nodes,
        zones=zones,
        offline=offline,
        simulate=simulate,
        fast_probes=fast_probes,
        disk_faults=disk_faults,
        clock_faults=clock_faults,
        pod_max_pids=pod_max_pids,
        strict=strict,
        webhooks=webhooks,
        network_policy=network_policy,
    )
    documents = read_documents(files)
    with closing(
        ClusterProcess.temporary(flags, dir, with_command=True, snapshot=snapshot)
    ) as cluster_process:
        cluster_process.wait_until_serving()
        with artifacts_on_failure(cluster_process.directory, artifacts):
            applied = apply_documents(cluster_process.directory, documents, namespace)
            wait_for_all(cluster_process.directory, options.seconds_to_wait(timeout), applied)
            raise typer.Exit(_run_command(cluster_process, command))


def _run_command(cluster_process: "ClusterProcess", command: list[str]) -> int:
    """Run the command in the cluster's namespaces, or directly under --simulate. Return its exit code."""
    from covey.embedded.run_command import exec_command, wait_forwarding_signals

    directory = cluster_process.directory
    os.environ.update(KUBECONFIG=str(directory.kubeconfig), COVEY_DIR=str(directory.path))
    if namespaces := cluster_process.command_namespaces:
        arguments = [*map(str, namespaces), str(directory.path)]
        command = [sys.executable, "-P", "-m", "covey.embedded.run_command", *arguments, *command]
    if (child := os.fork()) == 0:
        exec_command(command)
    return wait_forwarding_signals(child)
