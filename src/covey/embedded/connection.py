"""Connects a command, or `covey.Cluster`, to a running embedded cluster."""

import asyncio
import os
import signal
from collections.abc import Awaitable, Callable
from typing import TypeVar

from covey.api.errors import CoveyError, Unavailable, root_cause
from covey.client.http import HttpClient
from covey.client.kubeconfig import load_kubeconfig
from covey.embedded.directory import ClusterDirectory

_T = TypeVar("_T")
_EXIT_WAIT_SECONDS = 1.0


def client_for(directory: ClusterDirectory) -> HttpClient:
    directory.require_running()
    return HttpClient(load_kubeconfig(directory.kubeconfig))


async def while_running(directory: ClusterDirectory, work: Awaitable[_T]) -> _T:
    """Await `work`, but raise if the cluster exits first, since watches would otherwise retry for ever."""
    process = directory.last_process()
    pidfd = process.open() if process else None
    if pidfd is None:  # the cluster's pid means nothing in this PID namespace, as under `covey run`
        return await work
    loop, task = asyncio.get_running_loop(), asyncio.ensure_future(work)
    exited = asyncio.Event()
    loop.add_reader(pidfd, exited.set)
    wait_for_exit = asyncio.create_task(exited.wait())
    try:
        await asyncio.wait([task, wait_for_exit], return_when=asyncio.FIRST_COMPLETED)
        error = task.exception() if task.done() else None
        disconnected = error is not None and isinstance(root_cause(error), Unavailable)
        if disconnected:  # a stopping cluster closes its connections before it exits
            await asyncio.wait([wait_for_exit], timeout=_EXIT_WAIT_SECONDS)
        if task.done() and not (disconnected and wait_for_exit.done()):
            return task.result()
        raise CoveyError(f"the cluster has stopped; if you did not stop it, see {directory.log}")
    finally:
        loop.remove_reader(pidfd)
        os.close(pidfd)
        for pending in (task, wait_for_exit):
            pending.cancel()
        await asyncio.gather(task, wait_for_exit, return_exceptions=True)


def with_client(directory: ClusterDirectory, work: Callable[[HttpClient], Awaitable[_T]]) -> _T:
    """Run `work` with a client of the cluster, on a new event loop, and return its result."""

    async def connected() -> _T:
        async with client_for(directory) as client:
            return await while_running(directory, work(client))

    return asyncio.run(connected())


def with_client_until_signal(directory: ClusterDirectory, work: Callable[[HttpClient], Awaitable[_T]]) -> _T:
    """`with_client` for work that cleans up after itself. Each stop signal cancels it, and once it has ended,
    the process exits as a shell would report that signal."""
    received: list[int] = []

    async def cancelled_by_signals(client: HttpClient) -> _T:
        loop, task = asyncio.get_running_loop(), asyncio.current_task()

        def on_signal(number: int) -> None:
            assert task is not None
            received.append(number)
            task.cancel()

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                loop.add_signal_handler(number, on_signal, number)
        return await work(client)

    try:
        return with_client(directory, cancelled_by_signals)
    finally:
        if received:
            raise SystemExit(128 + received[0])
