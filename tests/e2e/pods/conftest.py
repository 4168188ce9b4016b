from itertools import count

import pytest

from covey import Cluster
from tests.e2e.pods.space import Space, thing

_numbers = count()


@pytest.fixture(scope="package")
def image_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("images")


@pytest.fixture(scope="package")
def shared_cluster(image_cache):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COVEY_CACHE", str(image_cache))
        cluster = Cluster(offline=True, fast_probes=True, images={"*/mapped:*": "host"}).__enter__()
    try:
        yield cluster
        assert "Traceback" not in (cluster.dir / "covey.log").read_text()
    finally:
        cluster.__exit__()


@pytest.fixture
def space(shared_cluster):
    name = f"test-{next(_numbers)}"
    shared_cluster.apply(thing("Namespace", name))
    yield Space(shared_cluster, name)
    shared_cluster.delete(f"namespace/{name}")
