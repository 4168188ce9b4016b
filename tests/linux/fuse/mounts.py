"""Mounts the filesystem in a test that is `isolated`, and runs programs on it as its users."""

import asyncio
import os
import subprocess
import sys
from contextlib import asynccontextmanager

import pytest

from covey.linux.fuse.conditions import Conditions
from covey.linux.fuse.device import device_problem
from covey.linux.fuse.mount import FuseMount
from covey.linux.syscalls import Namespace, mount, unshare

needs_fuse = pytest.mark.skipif(device_problem() is not None, reason=str(device_problem()))

_EVALUATE = """
import ctypes, errno, fcntl, mmap, os, sqlite3, sys, traceback
from pathlib import Path

def sync(path):
    fd = os.open(path, os.O_RDONLY)
    os.fsync(fd)
    os.close(fd)

def write(path, data, offset=0, flags=0):
    fd = os.open(path, os.O_WRONLY | os.O_CREAT | flags)
    try:
        return os.pwrite(fd, data, offset)
    finally:
        os.close(fd)

for line in sys.stdin:
    try:
        *statements, last = eval(line)
        exec("\\n".join(statements))
        result = eval(last)
    except OSError as error:
        result = errno.errorcode[error.errno]
    print(repr(result), flush=True)
"""


class User:
    """A Python process in the mounted directory. A call runs statements, and gives the last one's value."""

    def __init__(self, name, disk):
        self.name, self._disk = name, disk
        self.start()

    def start(self):
        def show_marker():
            unshare(Namespace.MOUNT)
            mount(f"user-{self.name}", self._disk.scratch, "tmpfs")

        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        command = [sys.executable, "-SI", "-c", _EVALUATE]
        self.process = subprocess.Popen(command, cwd=self._disk.path, preexec_fn=show_marker, **pipes)

    def send(self, *lines):
        print(repr(lines), file=self.process.stdin, flush=True)

    def receive(self):
        return eval(self.process.stdout.readline())

    def __call__(self, *lines):
        self.send(*lines)
        return self.receive()

    def kill(self):
        self.process.kill()
        self.process.communicate()

    async def lose_power(self):
        await self._disk.mount.cut_power(self.name)
        self.kill()
        await self._disk.mount.lose(self.name)
        self.start()


class Disk:
    def __init__(self, tmp_path):
        self.path, self.undo, self.scratch = tmp_path / "claim", tmp_path / "undo", tmp_path / "scratch"
        self.path.mkdir(exist_ok=True)
        self.scratch.mkdir()
        self.below = os.open(self.path, os.O_PATH)
        self.users = []

    async def start(self, size=1 << 30):
        self.mount = await FuseMount.start(self.path, self.below, self.undo, Conditions(size))

    async def user(self, name):
        await self.mount.attach(name, f" user-{name} ")
        self.users.append(User(name, self))
        return self.users[-1]


@asynccontextmanager
async def mounted(tmp_path, size=1 << 30):
    disk = Disk(tmp_path)
    await disk.start(size)
    try:
        yield disk
    finally:
        await asyncio.wait_for(disk.mount.close(), 10)
        for user in disk.users:
            user.kill()
        if disk.mount.process.returncode:
            pytest.fail(f"the filesystem died: {disk.mount.process.popen.stderr.read().decode()}")
