"""The messages on the socket between a cluster and the process that launched it.

The cluster sends one `StartResult`. It stops when the socket closes, however the launcher exited, unless the
launcher first detached.
"""

import json
import os
import socket
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class StartResult:
    error: str | None
    #: Descriptors of the user, PID and network namespaces that the command of `covey run` joins.
    namespaces: Sequence[int] = ()


def send_start_result(connection: socket.socket, result: StartResult) -> None:
    with suppress(ConnectionError):
        socket.send_fds(connection, [json.dumps(result.error).encode()], result.namespaces)


def receive_start_result(connection: socket.socket) -> StartResult | None:
    """Return None if the cluster exited without sending a result."""
    message, descriptors, _, _ = socket.recv_fds(connection, 65536, 3)
    return StartResult(json.loads(message), descriptors) if message else None


def send_detach(connection: socket.socket, wanted: int) -> None:
    """Hand the cluster the descriptor that holds `Lock.WANTED`."""
    socket.send_fds(connection, [b"detach"], [wanted])


def receive_detach(connection: socket.socket) -> int | None:
    """Return that descriptor, or None if the launcher exited without detaching."""
    with suppress(ConnectionError):
        for wanted in socket.recv_fds(connection, 16, 1)[1]:
            os.set_inheritable(wanted, False)
            return wanted
    return None
