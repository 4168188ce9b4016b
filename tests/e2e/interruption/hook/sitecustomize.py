"""Counts the steps of a covey process, and cuts it at a chosen one. Python imports this from PYTHONPATH.

A step is a call that another process could notice: a change to a file, a commit, a new process,
or bytes sent. The cut comes just before it. `Machine.cutting` chooses the step through a shared page, so a
cluster that already runs can be cut too.
"""

import fcntl
import json
import mmap
import os
import signal
import socket
import sqlite3
import sys
import threading
from contextlib import suppress

EVENTS = {"os.mkdir", "os.rename", "os.remove", "os.rmdir", "os.truncate", "os.chmod", "subprocess.Popen"}


def fill_disk(directory):
    """Use up every block and every inode."""
    with suppress(OSError):
        os.mkdir(directory)
        with suppress(OSError), open(f"{directory}/blocks", "wb", buffering=0) as file:
            for _ in range(1024):
                file.write(bytes(1 << 20))
        for number in range(100_000):
            os.link(f"{directory}/blocks", f"{directory}/{number}")


def step(name):
    global in_step
    with one_thread:
        if in_step:  # filling the disk takes steps too
            return
        try:
            in_step = True
            fcntl.lockf(plan_file, fcntl.LOCK_EX)
            follow_plan(name)
        finally:
            fcntl.lockf(plan_file, fcntl.LOCK_UN)
            in_step = False


def follow_plan(name):
    plan = json.loads(page[:])
    if plan.get("process") != role or plan["hit"] or plan["step"] not in ("", name):
        return
    plan["seen"] += 1
    plan["hit"] = plan["seen"] == plan["number"]
    page[:] = json.dumps(plan).encode().ljust(len(page))
    if plan["hit"] and plan["how"] == "ENOSPC":
        fill_disk(plan["filler"])
    elif plan["hit"]:
        os.kill(os.getpid(), signal.Signals[plan["how"]])


def audit(event, arguments):
    if event in EVENTS:
        step(event)
    elif event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR) and "/proc/" not in str(arguments[0]):
        step("open")


def counted(name, function):
    def call(*arguments):
        step(name)
        return function(*arguments)

    return call


class Connection(sqlite3.Connection):
    def commit(self):
        step("commit")
        super().commit()
        step("committed")


def install():
    connect = sqlite3.connect
    sqlite3.connect = lambda *arguments, **options: connect(*arguments, **options, factory=Connection)
    os.fsync = counted("fsync", os.fsync)
    if role == "command":
        for method in ("send", "sendmsg"):
            setattr(socket.socket, method, counted("send", getattr(socket.socket, method)))
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits SIG_IGN
    sys.addaudithook(audit)


role, in_step, one_thread = None, False, threading.RLock()
if "covey.embedded.init" in sys.orig_argv:
    role = "cluster"
elif any(word.endswith("/covey") for word in sys.orig_argv[:2]):
    role = "command"
if role:
    plan_file = os.open(os.environ["CUT_PLAN"], os.O_RDWR)
    page = mmap.mmap(plan_file, 0)
    install()
