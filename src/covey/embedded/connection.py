"""Talking to an embedded cluster from outside it."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from typing import TypeVar

from covey.api.errors import CoveyError, Unavailable, root_cause
from covey.client.http import HttpClient
from covey.client.kubeconfig import load_kubeconfig
from covey.embedded.directory import ClusterDirectory

_T = TypeVar("_T")
_LAST_MOMENT = 1.0


def client_for(directory: ClusterDirectory) -> HttpClient:
    directory.require_running()
    return HttpClient(load_kubeconfig(directory.kubeconfig))


async def while_running(directory: ClusterDirectory, work: Awaitable[_T]) -> _T:
    """`work`'s result. Watches retry for ever, so the end of the cluster has to interrupt it."""
    process = directory.last_process()
    pidfd = process.open() if process else None
    if pidfd is None:  # in another PID namespace, as under `covey run`
        return await work
    loop, task = asyncio.get_running_loop(), asyncio.ensure_future(work)
    ended = asyncio.Event()
    loop.add_reader(pidfd, ended.set)
    ending = asyncio.create_task(ended.wait())
    try:
        await asyncio.wait([task, ending], return_when=asyncio.FIRST_COMPLETED)
        error = task.exception() if task.done() else None
        broke = error is not None and isinstance(root_cause(error), Unavailable)
        if broke:  # a cluster that is stopping closes its connections before it ends
            await asyncio.wait([ending], timeout=_LAST_MOMENT)
        if task.done() and not (broke and ending.done()):
            return task.result()
        raise CoveyError(f"the cluster has stopped; if you did not stop it, see {directory.log}")
    finally:
        loop.remove_reader(pidfd)
        os.close(pidfd)
        for pending in (task, ending):
            pending.cancel()
        await asyncio.gather(task, ending, return_exceptions=True)


def with_client(directory: ClusterDirectory, work: Callable[[HttpClient], Awaitable[_T]]) -> _T:
    async def connected() -> _T:
        async with client_for(directory) as client:
            return await while_running(directory, work(client))

    return asyncio.run(connected())
