import pytest

from covey import Cluster


@pytest.fixture(scope="package")
def cluster():
    with Cluster(offline=True, fast_probes=True) as running:
        yield running


@pytest.fixture
def namespace(cluster, request):
    name = "".join(letter for letter in request.node.name.lower() if letter.isalnum())[-40:]
    cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
    yield name
    cluster.delete(f"namespace/{name}")
