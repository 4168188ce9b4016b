"""Starts a fresh covey or a fresh Kubernetes, with one interface to both."""

import os
import subprocess
import sys
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from tempfile import TemporaryDirectory

import orjson

from bench.image import busybox_archive
from bench.processes import Processes
from covey.api.objects import Obj
from covey.api.well_known import DNS_IP
from covey.client.http import HttpClient
from covey.client.kubeconfig import load_kubeconfig
from covey.client.transport import Transport

COVEY = str(Path(sys.executable).with_name("covey"))
_KUBERNETES = str(Path(__file__).parent.parent / "scripts/kubernetes")
_COREDNS_IP = "10.244.0.1"


class Parts(Enum):
    """The parts of Kubernetes that a workload needs. covey always runs all of its controllers."""

    API = auto()
    CONTROLLERS = auto()
    NODE = auto()


@dataclass(frozen=True)
class RunningCluster:
    directory: Path
    processes: Processes
    dns_address: str
    #: The prefix that runs a command in the API server's network namespace.
    enter: tuple[str, ...] = ()

    def kubectl(self, *arguments: str, objects: Sequence[Obj] = ()) -> str:
        places = (f"--kubeconfig={self.directory}/kubeconfig", f"--cache-dir={self.directory.parent}/kubectl")
        manifest = "\n".join(orjson.dumps(obj).decode() for obj in objects)
        return run(*self.enter, "kubectl", *places, *arguments, input=manifest)

    def client(self) -> HttpClient:
        return HttpClient(load_kubeconfig(self.directory / "kubeconfig"))

    @asynccontextmanager
    async def transport(self) -> AsyncIterator[Transport]:
        """Yield the client's HTTP transport, for responses that are counted but not decoded."""
        transport = Transport(load_kubeconfig(self.directory / "kubeconfig"))
        try:
            yield transport
        finally:
            await transport.close()


Starter = Callable[[Parts], AbstractContextManager[RunningCluster]]


def run(*command: str, input: str | None = None, env: Mapping[str, str] | None = None) -> str:
    done = subprocess.run(command, input=input, env=env, capture_output=True, text=True, timeout=600)
    if done.returncode:
        raise RuntimeError(f"{' '.join(command)}: {done.stderr.strip() or done.stdout.strip()}")
    return done.stdout


@contextmanager
def covey(parts: Parts) -> Iterator[RunningCluster]:
    with TemporaryDirectory(prefix="bench-") as scratch, ExitStack() as stack:
        directory, env = Path(scratch, "cluster"), {**os.environ, "COVEY_CACHE": f"{scratch}/cache"}
        stack.callback(run, COVEY, "down", "--purge", f"--dir={directory}")
        flags = ("--simulate", "--nodes=0") if parts is Parts.CONTROLLERS else ()
        with ThreadPoolExecutor() as pool:
            up = (COVEY, "up", "--detach", "--offline", f"--dir={directory}", *flags)
            steps = [pool.submit(run, *up, env=env)]
            if parts is Parts.NODE:  # as scripts/kubernetes does, while the rest starts
                steps.append(
                    pool.submit(run, COVEY, "image", "load", busybox_archive(Path(scratch)), env=env)
                )
        for step in steps:
            step.result()
        yield RunningCluster(directory, Processes((int((directory / "covey.pid").read_text()),)), DNS_IP)


@contextmanager
def kubernetes(parts: Parts) -> Iterator[RunningCluster]:
    with TemporaryDirectory(prefix="bench-") as scratch, ExitStack() as stack:
        directory = Path(scratch, "cluster")
        enter = stack.enter_context(_empty_network()) if parts is Parts.NODE else ()
        stack.callback(run, _KUBERNETES, "down", str(directory))
        flags = {Parts.API: (), Parts.CONTROLLERS: ("--controllers",), Parts.NODE: ("--node",)}[parts]
        run(*enter, _KUBERNETES, "up", str(directory), *flags)
        roots = tuple(int(line.split()[1]) for line in (directory / "pids").read_text().splitlines())
        yield RunningCluster(directory, Processes(roots), _COREDNS_IP, enter)


@contextmanager
def _empty_network() -> Iterator[tuple[str, ...]]:
    """A Kubernetes node rewrites routes and firewall rules, so it gets a namespace that leads nowhere."""
    command = ["unshare", "--net", "sh", "-c", "echo made && exec cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not (holder.stdout and holder.stdout.readline()):
            raise RuntimeError("a Kubernetes node needs root; pass --covey-only to do without")
        yield "nsenter", f"--net=/proc/{holder.pid}/ns/net"
