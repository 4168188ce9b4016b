"""Both ends of the API request for a snapshot. Only the cluster's own processes can read all of its files."""

import asyncio
import os
import subprocess
import sys
from typing import TYPE_CHECKING

from covey.api.errors import BadRequest
from covey.api.objects import Obj
from covey.embedded.directory import ClusterDirectory
from covey.linux.threads import ThreadPool

if TYPE_CHECKING:
    from covey.client.http import HttpClient

ROUTE = "/covey.internal/snapshot"
_ONE_AT_A_TIME = ThreadPool("snapshot")


async def request_snapshot(client: "HttpClient", path: str | os.PathLike[str]) -> None:
    absolute = os.fsencode(os.path.realpath(os.path.expanduser(path)))
    await client.post_and_wait(ROUTE, {"path": absolute.hex()})  # a path need not be UTF-8


async def serve_snapshot(directory: ClusterDirectory, body: Obj) -> None:
    try:
        path = os.fsdecode(bytes.fromhex(body["path"]))
    except (KeyError, TypeError, ValueError):
        raise BadRequest("the body must have a path, in hexadecimal") from None
    command = [sys.executable, "-P", "-m", "covey.embedded.snapshot.take", str(directory.path), path]
    done = await asyncio.shield(
        _ONE_AT_A_TIME.run(subprocess.run, command, stdin=subprocess.DEVNULL, capture_output=True)
    )
    if done.returncode:
        raise BadRequest(done.stderr.decode(errors="replace").strip() or "the snapshot's process was killed")
