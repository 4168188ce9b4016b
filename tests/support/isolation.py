"""Runs a test in namespaces of its own, where the "host" is an empty network that the test sets up."""

import asyncio
import functools
import inspect
import os
import signal
import traceback
from contextlib import closing

import pytest
import uvloop

from covey.linux.namespaces import enter_mount_namespace, enter_user_namespace
from covey.linux.net.netlink import LOOPBACK, Netlink
from covey.linux.syscalls import Namespace, unshare
from tests.support.programs import program


def isolated(test):
    """Decorates an async test. It runs in a forked child, since a process with threads cannot change user."""

    @functools.wraps(test)
    def run(**fixtures):
        program("nft")
        report, reporter = os.pipe()
        child = os.fork()
        if child == 0:
            _run_and_exit(test, fixtures, reporter)
        os.close(reporter)
        try:
            with open(report) as pipe:
                outcome = pipe.read()
        finally:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
        if outcome != "passed":
            pytest.fail(outcome or "the test's process died", pytrace=False)

    del run.__wrapped__  # or pytest would take it for a coroutine
    run.__signature__ = inspect.signature(test)
    return run


def _run_and_exit(test, fixtures, reporter):
    outcome = "passed"
    try:
        enter_user_namespace()
        enter_mount_namespace()
        unshare(Namespace.NET)
        with closing(Netlink()) as netlink:
            netlink.set_up(LOOPBACK)
        uvloop.run(asyncio.wait_for(test(**fixtures), 40))
    except BaseException:
        outcome = traceback.format_exc()
    finally:
        with open(reporter, "w") as pipe:
            pipe.write(outcome)
        os._exit(0)


def add_host_address(ip):
    with closing(Netlink()) as netlink:
        netlink.add_address(LOOPBACK, ip)
