"""The process that serves one directory: `python -m covey.linux.fuse.server MOUNTPOINT UNDO FD FD`.

The descriptors are the directory below and a socket, on which each line of JSON is a command that an empty
line answers. When the socket closes, it unmounts and exits, and every change stays.
"""

import errno
import json
import os
import select
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from covey.linux import file_tree
from covey.linux.fuse import protocol
from covey.linux.fuse.conditions import CHANGES, SYNCS, TRANSFERS, Conditions
from covey.linux.fuse.device import open_device
from covey.linux.fuse.filesystem import NOBODY, Filesystem
from covey.linux.fuse.protocol import Op, Request
from covey.linux.fuse.sync_detector import SyncDetector
from covey.linux.fuse.users import Users, is_being_killed
from covey.linux.syscalls import Mount, mount, unmount

_WITH_USER = CHANGES | TRANSFERS | {Op.OPEN}
_INTERRUPT = 36
#: How often a held request is checked for a caller that is being killed, which cannot die until answered.
_CHECK_SECONDS = 0.1


class _Held(NamedTuple):
    request: Request
    user: str
    since: float


class Server:
    """Answers requests one by one. A delayed request is set aside, so it holds up no other."""

    def __init__(self, device: int, filesystem: Filesystem, syncs: SyncDetector, control: socket.socket):
        self._device = device
        self._filesystem = filesystem
        self._syncs = syncs
        self._control = control
        self._users = Users()
        self._powered_off: set[str] = set()
        self._held: list[_Held] = []

    def run(self) -> None:
        buffer = memoryview(bytearray(protocol.MAX_WRITE + 4096))
        commands = self._control.makefile("rb", buffering=0)
        sources = select.poll()
        for source in (self._device, self._control, self._syncs.channel):
            sources.register(source, select.POLLIN)
        while True:
            for fd, _ in sources.poll(self._serve_held() if self._held else None):
                if fd == self._device:
                    self._receive(buffer)
                elif fd != self._control.fileno():
                    self._syncs.on_answer()
                elif line := commands.readline():
                    self._drain(buffer)  # so that a sync that has returned comes before a power loss
                    self._run_command(json.loads(line))
                else:
                    return

    def _drain(self, buffer: memoryview) -> None:
        for _ in range(1000):
            if not self._receive(buffer):
                return

    def _receive(self, buffer: memoryview) -> bool:
        try:
            request = protocol.parse_request(buffer[: os.readv(self._device, [buffer])])
        except (BlockingIOError, FileNotFoundError):  # its caller was killed first
            return False
        if request.op not in _WITH_USER or self._syncs.owns(request):
            self._serve(request, NOBODY)
            return True
        user = self._filesystem.writer_of(request) if request.op == Op.WRITE else self._users.of(request.pid)
        held = _Held(request, user, time.monotonic())
        if self._due(held) > held.since:
            self._held.append(held)
        else:
            self._serve(request, user)
        return True

    def _due(self, held: _Held) -> float:
        request = held.request
        # A writeback that waited would miss the sync(2) that caused it, or keep a killed process alive.
        if held.user in self._powered_off or request.is_writeback:
            return 0
        due = held.since + self._filesystem.conditions.delay_for(request.op)
        if not self._syncs.armed and request.op in CHANGES:
            return max(due, self._syncs.wait_until)
        return due

    def _serve_held(self) -> float:
        """Serves the held requests that are due, and returns the milliseconds until the next check."""
        waiting, self._held = self._held, []
        for held in waiting:
            if self._due(held) <= time.monotonic():
                self._serve(held.request, held.user)
            elif time.monotonic() > held.since + _CHECK_SECONDS and is_being_killed(held.request.pid):
                self._send(protocol.reply(held.request.unique, error=errno.EINTR))
            else:
                self._held.append(held)
        now = time.monotonic()
        return 1000 * max(0, min([_CHECK_SECONDS, *(self._due(held) - now for held in self._held)]))

    def _serve(self, request: Request, user: str) -> None:
        try:
            body = self._answer(request, user)
        except OSError as error:
            self._send(protocol.reply(request.unique, error=error.errno or errno.EIO))
        else:
            if body is not None:
                self._send(protocol.reply(request.unique, body))
        if not self._syncs.armed:
            self._filesystem.undo.keep()
        elif user == NOBODY and request.op in CHANGES:
            self._filesystem.undo.keep(NOBODY)

    def _answer(self, request: Request, user: str) -> bytes | None:
        handler = self._filesystem.handlers.get(request.op)
        if handler is None:
            if request.op == _INTERRUPT:  # a disk goes on regardless of signals
                return None
            raise OSError(errno.ENOSYS, "not implemented")
        if self._syncs.owns(request):
            return self._syncs.answer(request)
        # The pages that a dying process leaves are taken and then undone: the kernel would report a refusal
        # to the next process that syncs the file.
        if user in self._powered_off:
            if request.op in SYNCS or (request.op in CHANGES and not request.is_writeback):
                raise OSError(errno.EIO, "the power is off")
        elif (error := self._filesystem.conditions.error_for(request.op)) and (
            user != NOBODY or request.op in TRANSFERS
        ):
            raise OSError(error, "a fault")
        return handler(request, user)

    def _send(self, message: bytes) -> None:
        with suppress(FileNotFoundError):  # the kernel no longer has the request, or the file
            os.write(self._device, message)

    def _run_command(self, command: list[object]) -> None:
        notices = []
        match command:
            case ["attach", str(user), str(marker)]:
                self._users.add(user, marker)
            case ["detach", str(user)]:
                self._users.remove(user)
                self._filesystem.undo.keep(user)
            case ["conditions", dict(fields)]:
                self._filesystem.conditions = Conditions(**fields)
            case ["cut", str(user)]:
                self._powered_off.add(user)
            case ["lose", str(user)]:
                self._serve_held()
                inodes, entries = self._filesystem.undo.lose(user)
                self._powered_off.discard(user)
                notices += [protocol.invalidate_entry(directory.number, name) for directory, name in entries]
                notices += [protocol.invalidate_inode(inode.number) for inode in inodes]
            case _:
                raise ValueError(f"unknown command {command}")
        # The kernel takes locks for a notice, whose holders may be waiting for this thread's answers.
        threading.Thread(target=self._confirm, args=(notices,), daemon=True).start()

    def _confirm(self, notices: list[bytes]) -> None:
        for notice in notices:
            self._send(notice)
        self._control.sendall(b"\n")


def _mount(mountpoint: str) -> int:
    """Mounts a new connection, and returns its descriptor."""
    device = open_device()
    options = f"fd={device},rootmode=40000,user_id=0,group_id=0,allow_other,default_permissions"
    mount("covey", mountpoint, "fuse", Mount.NO_DEV, options)
    return device


def main(mountpoint: str, undo: str, below: str, control: str) -> None:
    for number in (signal.SIGINT, signal.SIGHUP):  # pods must be able to write while they stop
        signal.signal(number, signal.SIG_IGN)
    os.umask(0)
    syncs = SyncDetector(mountpoint)
    file_tree.remove(Path(undo))
    os.makedirs(undo, 0o700)
    filesystem = Filesystem(int(below), os.open(undo, os.O_PATH), Conditions(0))
    with suppress(OSError):
        unmount(mountpoint)  # what a server that died has left
    device = _mount(mountpoint)
    syncs.arm()
    Server(device, filesystem, syncs, socket.socket(fileno=int(control))).run()
    os.close(device)
    unmount(mountpoint)
    file_tree.remove(Path(undo))


if __name__ == "__main__":
    main(*sys.argv[1:])
