from itertools import count

import pytest

from covey import Cluster
from tests.e2e.network.peer_pods import PeerPods, manifest

_numbers = count()


@pytest.fixture(scope="package")
def four_nodes():
    """node-0 and node-2 are in zone-a; node-1 and node-3 in zone-b."""
    with Cluster(offline=True, fast_probes=True, nodes=4, zones=2) as cluster:
        yield cluster
        log = (cluster.dir / "covey.log").read_text()
        assert "Traceback" not in log
        assert "Cannot update" not in log


def _own_namespace(cluster):
    name = f"net-{next(_numbers)}"
    cluster.apply(manifest("Namespace", name))
    yield PeerPods(cluster, name)
    cluster.delete(f"namespace/{name}")


@pytest.fixture
def net(four_nodes):
    yield from _own_namespace(four_nodes)


@pytest.fixture(scope="module")
def shared_net(four_nodes):
    yield from _own_namespace(four_nodes)
