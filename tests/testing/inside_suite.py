"""A user's suite, which other tests run under --covey-inside."""

import os
import socket
import subprocess
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from covey import Cluster

pytestmark = pytest.mark.covey(nodes=1)
POOL = ThreadPoolExecutor(1)
POOL.submit(int).result()  # this thread is older than every cluster
WEB = """
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}
---
apiVersion: v1
kind: Pod
metadata: {name: NAME, labels: {app: web}}
spec:
  containers:
    - name: app
      image: host
      command: [python3, -m, http.server, "8080", --directory, /etc]
      readinessProbe: {tcpSocket: {port: 8080}}
"""


@pytest.fixture(scope="session")
def covey_arguments():
    return {"offline": True, "fast_probes": True}


def serve(cluster, name):
    cluster.apply(WEB.replace("NAME", name))
    cluster.wait()
    return cluster


def served_by(address="web"):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    return opener.open(f"http://{address}/hostname", timeout=10).read().decode().strip()


def output(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.fixture(scope="session")
def shared(covey_session_cluster):
    return serve(covey_session_cluster, "shared")


def test_threads_subprocesses_and_kubectl_are_inside(shared):
    assert served_by() == POOL.submit(served_by, "web.default.svc.cluster.local").result() == "shared"
    assert served_by(f"{shared.get('shared')['status']['podIP']}:8080") == "shared"
    assert output("getent", "hosts", "web").split()[0] == shared.get("service/web")["spec"]["clusterIP"]
    assert output("kubectl", "--kubeconfig", shared.kubeconfig, "get", "pods", "-o", "name") == "pod/shared\n"
    with shared.forward("shared", 8080) as address:
        assert served_by(address) == "shared"
    assert len(shared.list("nodes")) == 3


def test_the_newest_of_a_tests_clusters_is_reached(shared, covey_module_cluster):
    serve(covey_module_cluster, "module")
    assert POOL.submit(served_by).result() == "module"
    assert len(covey_module_cluster.list("nodes")) == 1


@pytest.fixture
def seen_by_a_fixture(shared):
    return served_by()


def test_a_cluster_that_the_test_does_not_use_is_not_reached(seen_by_a_fixture, shared):
    assert seen_by_a_fixture == served_by() == "shared"


def test_the_user_keeps_their_ids_and_the_cluster_its_subordinate_ids(shared):
    assert os.getuid() == int(os.environ["EXPECTED_UID"])
    if os.getuid():
        assert "CapEff:\t0000000000000000" in output("cat", "/proc/self/status")
    pid = (shared.dir / "covey.pid").read_text().strip()
    assert len(Path(f"/proc/{pid}/uid_map").read_text().splitlines()) == int(os.environ["EXPECTED_RANGES"])


def test_the_hosts_loopback_is_out_of_reach_but_a_simulated_api_is_not():
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", int(os.environ["HOST_PORT"])))
    with Cluster(simulate=True, nodes=2) as cluster:
        assert len(cluster.list("nodes")) == 2
