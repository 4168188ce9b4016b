from itertools import count

import pytest

from covey import Cluster
from tests.e2e.pods.namespace import PodNamespace, core_object

_numbers = count()


@pytest.fixture(scope="package")
def shared_cluster():
    with Cluster(offline=True, fast_probes=True, images={"*/mapped:*": "host"}) as cluster:
        yield cluster
        assert "Traceback" not in (cluster.dir / "covey.log").read_text()


@pytest.fixture
def ns(shared_cluster):
    name = f"test-{next(_numbers)}"
    shared_cluster.apply(core_object("Namespace", name))
    yield PodNamespace(shared_cluster, name)
    shared_cluster.delete(f"namespace/{name}")
