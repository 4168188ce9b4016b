"""The tests of tests/control again, with covey's controllers talking to kube-apiserver over HTTP."""

import pytest

from covey.client.http import HttpClient
from covey.client.kubeconfig import load_kubeconfig
from tests.control.conftest import idle_plane, plane  # noqa: F401
from tests.control.test_deployment import *  # noqa: F403
from tests.control.test_disruption import *  # noqa: F403
from tests.control.test_garbage import *  # noqa: F403
from tests.control.test_job import *  # noqa: F403
from tests.control.test_replicaset import test_a_replica_set_adopts_releases_replaces_and_shrinks  # noqa: F401
from tests.control.test_scheduler import *  # noqa: F403
from tests.support.kubernetes import kubernetes


@pytest.fixture(scope="module")
def own_kubeconfig(tmp_path_factory):
    """Not the shared server, since these controllers act on every namespace."""
    with kubernetes(tmp_path_factory.mktemp("control-plane")) as kubeconfig:
        yield kubeconfig


@pytest.fixture
async def client(own_kubeconfig):
    async with HttpClient(load_kubeconfig(own_kubeconfig)) as client:
        yield client
