"""The tests of the controllers and the scheduler again, talking to kube-apiserver over HTTP."""

import pytest

from covey.client.http import HttpClient
from covey.client.kubeconfig import load_kubeconfig
from tests.controllers.deployment.test_controller import *  # noqa: F403
from tests.controllers.disruption.test_controller import *  # noqa: F403
from tests.controllers.garbage_collector.test_controller import *  # noqa: F403
from tests.controllers.job.test_controller import *  # noqa: F403
from tests.controllers.node_lifecycle.test_controller import *  # noqa: F403
from tests.controllers.persistentvolumeclaim.test_controller import *  # noqa: F403
from tests.controllers.replicaset.test_controller import (
    test_a_replica_set_adopts_releases_replaces_and_shrinks,  # noqa: F401
)
from tests.scheduler.test_scheduler import *  # noqa: F403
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
