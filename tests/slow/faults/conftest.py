import pytest

from covey import Cluster
from tests.slow.faults.peers import ECHO, Shell
from tests.support.manifests import probe, service, stateful_set


@pytest.fixture(scope="package")
def shared():
    """db-0 to db-2, each on a node of its own, and the Service `one`, which leads to db-1."""
    ready = probe(tcpSocket={"port": 8080})
    ports = [{"name": name.lower(), "port": 8080, "protocol": name} for name in ("TCP", "UDP")]
    one = {"statefulset.kubernetes.io/pod-name": "db-1"}
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "db"}}}
    apart = {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}
    with Cluster(nodes=4, offline=True, fast_probes=True) as cluster:
        cluster.apply(
            stateful_set(
                "db",
                3,
                ["python3", "-c", ECHO],
                {"podManagementPolicy": "Parallel"},
                apart,
                readinessProbe=ready,
            ),
            service("db", clusterIP="None", publishNotReadyAddresses=True),
            service("one", selector=one, ports=[*ports, {"name": "own", "port": 9000}]),
        )
        yield cluster


@pytest.fixture
def cluster(shared):
    shared.wait("statefulset/db")
    yield shared
    shared.faults.heal()


@pytest.fixture
def shell(cluster):
    """Opens a Python prompt in a pod."""
    shells = []

    def open_shell(pod):
        shells.append(Shell(cluster, pod))
        return shells[-1]

    yield open_shell
    for each in shells:
        each.close()
