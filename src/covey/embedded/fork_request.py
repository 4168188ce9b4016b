"""What a launcher sends to its fork server to start one cluster."""

import json
import os
import socket
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from covey.linux.syscalls import memfd_create

#: In place of a directory, it makes `covey.embedded.init` a fork server.
FORK_SERVER = "--fork-server"
_PING = b"ping"


def init_arguments(directory: Path, launcher: int, lock: int, options: Sequence[str]) -> list[str]:
    return [str(directory), str(launcher), str(lock), *options]


def init_command(*arguments: str) -> list[str]:
    return [sys.executable, "-P", "-m", "covey.embedded.init", *arguments]


def ping(server: socket.socket) -> bool:
    """Wait until the server is free. A dying one still takes messages, so it has to answer."""
    try:
        server.send(_PING, socket.MSG_NOSIGNAL)
        return server.recv(16) == _PING
    except ConnectionError:
        return False


@dataclass(frozen=True, slots=True)
class ForkRequest:
    directory: Path
    options: Sequence[str]
    simulate: bool
    environment: Mapping[str, str]
    # The rest are descriptors.
    launcher: int
    lock: int
    log: int
    cwd: int
    #: The server writes to it once the cluster's process is on record.
    recorded: int

    @property
    def arguments(self) -> list[str]:
        return init_arguments(self.directory, self.launcher, self.lock, self.options)

    def send(self, server: socket.socket) -> None:
        # In a file, because an environment may be larger than a message.
        with open(memfd_create("fork-request"), "w") as body:
            json.dump([str(self.directory), self.options, self.simulate, self.environment], body)
            body.seek(0)
            # `socket.send_fds` drops its flags, and a program may have restored the default for SIGPIPE.
            rights = b"".join(each.to_bytes(4, sys.byteorder) for each in (body.fileno(), *self._descriptors))
            server.sendmsg([b"fork"], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, rights)], socket.MSG_NOSIGNAL)

    @classmethod
    def receive(cls, owner: socket.socket) -> "ForkRequest | None":
        """Answer pings until a request comes. Return None once the owner has exited."""
        try:
            while (received := socket.recv_fds(owner, 16, 6))[0] == _PING:
                owner.send(_PING)
        except ConnectionError:
            return None
        if not (descriptors := received[1]):
            return None
        with open(descriptors[0]) as body:
            directory, options, simulate, environment = json.load(body)
        return cls(Path(directory), options, simulate, environment, *descriptors[1:])

    def close(self) -> None:
        for descriptor in self._descriptors:
            os.close(descriptor)

    @property
    def _descriptors(self) -> tuple[int, ...]:
        return self.launcher, self.lock, self.log, self.cwd, self.recorded
