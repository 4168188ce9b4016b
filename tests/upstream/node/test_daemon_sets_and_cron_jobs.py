"""The scenarios that tests/slow plays on covey, on Kubernetes."""

import pytest

from tests.e2e import daemon_sets_and_cron_jobs as scenarios


@pytest.mark.parametrize(
    "scenario", [scenarios.roll_a_daemon_set_and_back, scenarios.run_a_cron_job_on_time_and_by_hand]
)
def test_kubernetes_does_the_same(node_kubeconfig, scenario, tmp_path):
    namespace = scenario.__name__.replace("_", "-")
    kubectl = scenarios.kubectl_for(node_kubeconfig, tmp_path, namespace)
    kubectl("create", "namespace", namespace)
    try:
        scenario(kubectl, "busybox")
    finally:
        kubectl("delete", "namespace", namespace, "--wait=false")
