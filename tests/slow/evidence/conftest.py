import pytest

from covey import Cluster


@pytest.fixture(scope="module")
def cluster():
    with Cluster(offline=True, fast_probes=True) as cluster:
        yield cluster
        assert "Traceback" not in (cluster.dir / "covey.log").read_text()
