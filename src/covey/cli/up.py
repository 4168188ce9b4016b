"""`covey up` starts or resumes a cluster."""

import shlex
from contextlib import closing, suppress
from typing import Annotated

import typer

from covey.cli.common import options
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
from covey.cli.common.host_warning import warn_of_host_change
from covey.cli.common.killed_warning import forget_killed, warn_of_killed
from covey.cli.common.manifests import apply_documents, read_documents, wait_for_all
from covey.cli.common.output import print_note, print_result, print_warning
from covey.embedded.directory import ClusterDirectory


def up(
    ctx: typer.Context,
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
    snapshot: Snapshot = None,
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
    """Start a cluster, or resume the one in DIR with the flags that it had.

    \b
    Examples:
      covey up -f app.yaml
      covey up --detach --wait -f manifests/ --nodes 6
      helm template ./chart | covey up -f - --image '*/etcd:*=host'
    """
    from covey.embedded.launcher import ClusterProcess

    seconds = options.seconds_to_wait(timeout, wait=wait)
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
    documents, directory = read_documents(files), ClusterDirectory.at(dir)
    with closing(ClusterProcess(directory, flags, snapshot=snapshot)) as cluster_process:
        cluster_process.wait_until_serving(needs_client=bool(documents) or wait or not detach)
        if warning := directory.unowned_data_warning():
            print_warning(warning)
        warn_of_host_change(directory, cluster_process.host_change)
        applied = apply_documents(directory, documents, namespace)
        for outcome in applied:
            print_result(outcome)
        print_note(
            f"The cluster is up. For kubectl: export KUBECONFIG={shlex.quote(str(directory.kubeconfig))}"
        )
        if detach or wait:
            cluster_process.detach()
        else:
            forget_killed(directory)
            show = ctx.obj or _show_live  # `covey dev` brings its own
            with suppress(KeyboardInterrupt):
                show(directory, logs=not directory.settings().simulate)
            print_note("Stopping. `covey up` resumes this cluster.")
    if wait:
        wait_for_all(directory, seconds, applied)
        print_note("Every workload is ready.")
    elif not detach:
        warn_of_killed(directory, "`covey down --grace 60s` in another terminal waits longer than Ctrl-C")


def _show_live(directory: ClusterDirectory, *, logs: bool) -> None:
    from covey.cli.common.live_view import show_live
    from covey.embedded.connection import with_client

    with_client(directory, lambda client: show_live(client, logs=logs))
