"""Reads what the timeline recorder has kept."""

from datetime import UTC, datetime
from pathlib import Path

import orjson

from covey.api.errors import ApiError
from covey.api.objects import Obj
from covey.client.http import HttpClient
from covey.ops.timeline import routes
from covey.ops.timeline.restart_loops import RestartLoop


async def flush_timeline(client: HttpClient) -> None:
    """Return once everything that has happened is on disk."""
    await _ask(client, routes.FLUSH)


async def read_timeline(client: HttpClient, cluster_directory: Path) -> list[Obj]:
    await flush_timeline(client)
    return stored_timeline(cluster_directory)


def stored_timeline(cluster_directory: Path) -> list[Obj]:
    from covey.kubelet.directories import KubeletDirectories
    from covey.ops.timeline.journal import Journal

    return Journal(KubeletDirectories(cluster_directory).history).read()


def public_entry(entry: Obj) -> Obj:
    time = datetime.fromtimestamp(entry["time"], UTC).isoformat(timespec="milliseconds")
    return {**entry, "time": time.replace("+00:00", "Z")}


def subject_of(entry: Obj) -> str:
    """`[NAMESPACE/]KIND/NAME`, without the default namespace."""
    namespace = "" if entry["namespace"] in ("", "default") else entry["namespace"]
    return "/".join(filter(None, (namespace, entry["kind"].lower(), entry["name"])))


async def read_restart_loops(client: HttpClient) -> list[RestartLoop]:
    return [RestartLoop(**item) for item in (await _ask(client, routes.RESTART_LOOPS)).get("items", ())]


async def read_last_lines(client: HttpClient, loop: RestartLoop) -> list[str]:
    """The end of the log of the loop's last crash, even if its pod is gone."""
    run = {"uid": loop.uid, "container": loop.container, "restart_count": loop.restart_count}
    return list((await _ask(client, routes.LAST_LINES, **run)).get("lines", ()))


async def _ask(client: HttpClient, path: str, **body: object) -> Obj:
    try:
        answer: Obj = orjson.loads(await client.post_and_wait(path, body))
    except ApiError as error:
        if error.code != 405:
            raise
        return {}  # an older covey started the cluster
    return answer
