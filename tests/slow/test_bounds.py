"""A real cluster under `ulimit -n 1024`, with one client or pod that asks for too much."""

import asyncio
import resource
import socket
from contextlib import AsyncExitStack, ExitStack, suppress
from urllib.parse import urlsplit

import pytest

from covey import Cluster
from covey.api.errors import TooManyRequests
from covey.api.objects import Key
from covey.client.http import HttpClient
from covey.client.kubeconfig import load_kubeconfig
from covey.client.pod_streams import LogOptions
from tests.e2e.pods.namespace import PodNamespace, pod, sh
from tests.support.command import process_tree
from tests.support.waiting import until

LIMIT, LEAKED = 1024, 985
SERVER = """
import socket
server = socket.create_server(("", 8080))
while True:
    server.accept()[0].close()
    print("probed", flush=True)
"""


@pytest.fixture(scope="module")
def ns():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))  # the tests hold the other ends
    with Cluster(offline=True, fast_probes=True) as cluster:
        for pid, _ in process_tree(int((cluster.dir / "covey.pid").read_text())):
            with suppress(ProcessLookupError):  # a short-lived child, such as nft
                resource.prlimit(pid, resource.RLIMIT_NOFILE, (LIMIT, LIMIT))
        ns, probe = PodNamespace(cluster), {"tcpSocket": {"port": 8080}, "failureThreshold": 1}
        ns.start(pod(sh(command=["python3", "-c", SERVER], readinessProbe=probe)))
        yield ns
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def assert_others_are_served(ns):
    """kubectl is another client than covey's own, by its User-Agent."""
    probes = ns.kubectl("logs", "p").count("probed")
    assert ns.kubectl("exec", "p", "--", "echo", "hello") == "hello\n"
    until(lambda: ns.kubectl("logs", "p").count("probed") > probes)
    assert "open files" not in ns.kubectl("get", "events")


def test_leaked_connections_starve_nobody(ns):
    url = urlsplit(load_kubeconfig(ns.cluster.kubeconfig).server)
    with ExitStack() as stack:
        for _ in range(LEAKED + 100):
            stack.enter_context(socket.create_connection((url.hostname, url.port)))
        assert_others_are_served(ns)


async def test_leaked_streams_are_refused_to_their_client_alone(ns):
    async with HttpClient(load_kubeconfig(ns.cluster.kubeconfig)) as leaker, AsyncExitStack() as stack:

        async def leak():
            for _ in range(LEAKED):
                chunks = await leaker.logs(Key("default", "p"), "main", LogOptions(follow=True))
                stack.push_async_callback(chunks.aclose)
                await anext(chunks)

        with pytest.raises(TooManyRequests, match="too many connections"):
            await leak()
        await asyncio.to_thread(assert_others_are_served, ns)


def test_a_pod_that_logs_faster_than_its_bound_waits_and_loses_nothing(ns):
    ns.apply(pod(sh("seq 150000"), name="loud", restartPolicy="Never"))
    assert ns.finished("loud")["phase"] == "Succeeded"
    assert ns.logs("loud").split() == [str(number) for number in range(1, 150_001)]
