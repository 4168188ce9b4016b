"""The scenarios that tests/slow plays on covey, on Kubernetes."""

import pytest

from tests.e2e.daemon_sets_and_cron_jobs import kubectl_for
from tests.e2e.storage import SCENARIOS


@pytest.mark.timeout(400)
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_kubernetes_does_the_same(node_kubeconfig, scenario, tmp_path):
    """The node's /var/lib is its own, and goes with it."""
    namespace = scenario.__name__.replace("_", "-")
    kubectl = kubectl_for(node_kubeconfig, tmp_path, namespace)
    kubectl("create", "namespace", namespace)
    try:
        scenario(kubectl, "busybox", f"/var/lib/volumes/{namespace}", namespace)
    finally:
        kubectl("delete", "namespace", namespace, "--wait=false")
