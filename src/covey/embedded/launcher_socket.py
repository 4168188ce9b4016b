"""The socket between a cluster and the process that launched it.

The cluster sends one report. It stops when the socket closes, however the launcher ended, unless it
was first told to stay.
"""

import json
import socket
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

STAY = b"stay"


@dataclass(frozen=True, slots=True)
class Report:
    error: str | None
    #: The user, PID and network namespaces that a guest command joins.
    namespaces: Sequence[int] = ()


def send_report(channel: socket.socket, report: Report) -> None:
    with suppress(ConnectionError):
        socket.send_fds(channel, [json.dumps(report.error).encode()], report.namespaces)


def receive_report(channel: socket.socket) -> Report | None:
    """None if the cluster ended without one."""
    message, descriptors, _, _ = socket.recv_fds(channel, 65536, 3)
    return Report(json.loads(message), descriptors) if message else None
