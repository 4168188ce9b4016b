"""A process that has done a cluster's imports, and forks each cluster that its owner asks for.

It has no thread, event loop or key, so its clusters share only code. It ends when its socket closes.
"""

import gc
import os
import socket
import time
from contextlib import suppress

from covey.embedded.fork_request import ForkRequest, init_command
from covey.linux.cgroups.host import in_scope, join_scope


def serve(owner: socket.socket) -> list[str] | None:
    """Return init's arguments in each fork, and None in the server once it is done."""
    if os.fork():  # an owner that waits for all of its children must not find this one
        return None
    gc.disable()
    os.chdir("/")
    owner.setblocking(True)
    while request := ForkRequest.receive(owner):
        with suppress(Exception):  # the cluster then meets the same error, and reports it
            from covey.embedded.preload import preload_for_start

            preload_for_start(simulate=request.simulate)
        gc.freeze()  # or each cluster's collector would copy the pages that it shares
        if _fork_and_wait():
            owner.close()
            _take_over(request)
            _enter_scope(request)
            return request.arguments
        with suppress(OSError):  # closing is not enough, since a fork of the owner may hold a copy
            os.write(request.recorded, b"!")
        request.close()
        with suppress(Exception):
            from covey.embedded.preload import preload_for_workloads

            preload_for_workloads(simulate=request.simulate)
    return None


def _fork_and_wait() -> bool:
    """Return True in the child, and False in the server once the child has exited."""
    with suppress(OSError):  # the launcher reads a closed socket as a failed start
        if (child := os.fork()) == 0:
            return True
        os.waitpid(child, 0)
    return False


def _enter_scope(request: ForkRequest) -> None:
    """Where this process cannot join its scope, it is replaced by a new Python that starts in one."""
    if not request.simulate and not join_scope(request.directory):
        command = in_scope(request.directory, init_command(*request.arguments))
        for descriptor in (request.launcher, request.lock):
            os.set_inheritable(descriptor, True)
        os.execv(command[0], command)


def _take_over(request: ForkRequest) -> None:
    """Become what a child of the launcher would be."""
    import ssl

    os.setsid()
    os.dup2(request.log, 1)
    os.dup2(request.log, 2)
    os.fchdir(request.cwd)
    for descriptor in (request.log, request.cwd, request.recorded):
        os.close(descriptor)
    os.environ.clear()
    os.environ.update(request.environment)
    time.tzset()
    # `random` reseeds itself. OpenSSL does so if the pid changed, and in a PID namespace it may not have.
    ssl.RAND_add(os.urandom(32), 32)
