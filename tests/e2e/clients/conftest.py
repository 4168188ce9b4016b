import pytest

from covey import Cluster
from tests.e2e.clients.user import User


@pytest.fixture(scope="package")
def simulated():
    with Cluster(simulate=True, offline=True) as cluster:
        yield cluster


@pytest.fixture(scope="package")
def home(tmp_path_factory):
    """Shared, so that kubectl discovers the API once."""
    return tmp_path_factory.mktemp("home")


@pytest.fixture
def user(simulated, home):
    return User.in_new_namespace(simulated, home)
