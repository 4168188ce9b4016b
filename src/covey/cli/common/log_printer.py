"""Prints the logs of one pod or of many for `covey logs`."""

import asyncio
import sys
from contextlib import aclosing

from covey.api.cluster_state import OWNED, ClusterState
from covey.api.errors import CoveyError
from covey.api.objects import Obj, key_of
from covey.api.pods import all_containers, default_container
from covey.api.resources import PODS
from covey.cli.common.output import print_note, print_result
from covey.client.http import HttpClient
from covey.client.pod_streams import LogOptions
from covey.ops.cluster_reader import watch_cluster
from covey.ops.lookup import find_object, suggest_names
from covey.ops.pod_logs import LogFollower, lines_of, relay_log, started_containers
from covey.ops.readiness import WORKLOADS


async def print_logs(
    client: HttpClient, target: str, namespace: str, container: str, options: LogOptions
) -> None:
    resource, owner = await find_object(client, target, namespace) if target else (None, None)
    if resource == PODS and owner:
        await _print_pod(client, owner, container or default_container(owner), options)
    elif resource is None or resource in WORKLOADS:
        await _print_pods(client, owner, namespace, container, options)
    else:
        raise CoveyError(f"{target} has no pods of its own")


async def _print_pod(client: HttpClient, pod: Obj, container: str, options: LogOptions) -> None:
    async with aclosing(await client.logs(key_of(pod), container, options)) as chunks:
        if sys.stdout.isatty():
            async for line in lines_of(chunks):
                print_result(line)
        else:  # a pipe gets the bytes unchanged
            async for chunk in chunks:
                sys.stdout.buffer.write(chunk)
                sys.stdout.buffer.flush()


async def _print_pods(
    client: HttpClient, owner: Obj | None, namespace: str, container: str, options: LogOptions
) -> None:
    """Print the logs of the owner's pods, or of all pods, with each line prefixed by its source."""

    def pods(state: ClusterState) -> list[Obj]:
        return state.pods_of(owner) if owner else state.all(PODS)

    def on_line(source: str, line: str) -> None:
        print_result(f"{source} | {line}")

    async with (
        watch_cluster(client, OWNED, namespace) as watcher,
        asyncio.TaskGroup() as group,
    ):
        if options.follow:
            logs = LogFollower(client, group, options, on_line, container)
            await watcher.until(lambda state: logs.follow_new_containers(pods(state)))
        found = pods(await watcher.until(lambda _: True))
        sources = [(pod, status["name"]) for pod in found for status in started_containers(pod, container)]
        if not sources:
            print_note(_why_no_logs(found, container, namespace))
        for pod, name in sources:
            await relay_log(client, pod, name, options, on_line)


def _why_no_logs(pods: list[Obj], container: str, namespace: str) -> str:
    names = {spec["name"] for pod in pods for spec in all_containers(pod)}
    if pods and container and container not in names:
        raise CoveyError(f"no pod has a container {container!r}{suggest_names(container, names)}")
    return "No container has started: ask `covey why`." if pods else f"No pods in namespace {namespace}."
