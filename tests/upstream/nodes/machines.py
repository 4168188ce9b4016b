"""The machines of `scripts/kubernetes up --nodes`, reached without the API server."""

import asyncio
import socket
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

from covey.linux.syscalls import Namespace, setns
from tests.support.kubernetes import SCRIPT
from tests.support.programs import program

HOSTNAME, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
ZONES = {"node-0": "zone-a", "node-1": "zone-b", "node-2": "zone-a"}


class Machines:
    def __init__(self, kubeconfig):
        self.kubeconfig = kubeconfig
        self._directory = kubeconfig.parent

    async def script(self, action, *args):
        await _run(SCRIPT, action, self._directory, *args)

    async def run(self, node, name, *args):
        """Run one of this machine's programs in a node's network namespace."""
        return await _run(program("nsenter"), f"--net={self.node_network(node)}", program(name), *args)

    async def set_link(self, node, state):
        await _run(program("ip"), "link", "set", node, state)

    async def kill_container(self, pod):
        address = self._process(pod["spec"]["nodeName"]) / "root/run/containerd/containerd.sock"
        container = pod["status"]["containerStatuses"][0]["containerID"].removeprefix("containerd://")
        await _run(program("ctr"), f"--address={address}", "-n=k8s.io", "tasks", "kill", "-s=KILL", container)

    def node_network(self, node):
        return self._process(f"{node}.network") / "ns/net"

    def pod_network(self, pod):
        """Of the network namespaces on the pod's node, the one that has its address."""
        for path in (self._process(pod["spec"]["nodeName"]) / "root/run/netns").iterdir():
            with suppress(OSError), socket_in(path) as probe:
                probe.bind((pod["status"]["podIP"], 0))
                return path
        raise AssertionError(f"{pod['metadata']['name']} has no network namespace")

    def _process(self, name):
        pids = dict(line.split()[:2] for line in (self._directory / "pids").read_text().splitlines())
        return Path("/proc", pids[name])


def socket_in(network):
    """A TCP socket whose packets take the same path as those of any process in that namespace."""
    with _entered(network):
        return socket.socket()


@contextmanager
def _entered(network):
    with open("/proc/thread-self/ns/net") as home, open(network) as there:
        setns(there.fileno(), Namespace.NET)
        try:
            yield
        finally:
            setns(home.fileno(), Namespace.NET)


async def _run(*argv):
    done = await asyncio.to_thread(subprocess.run, argv, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout
