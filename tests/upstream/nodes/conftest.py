"""One Kubernetes with three real nodes, which runs deploy/. Its tests run beside the control plane."""

import pytest

from tests.support.kubernetes import kubernetes
from tests.support.programs import program
from tests.upstream.node.host_requirements import empty_network, require_a_host_for_a_kubelet
from tests.upstream.node.install import install_kustomization
from tests.upstream.node.pod_namespace import open_pod_namespace
from tests.upstream.nodes.machines import ZONES, Machines


@pytest.fixture(scope="package")
def machines(tmp_path_factory):
    require_a_host_for_a_kubelet()
    for name in ("etcdctl", "iptables-save"):
        program(name)
    with empty_network(), kubernetes(tmp_path_factory.mktemp("nodes"), "--nodes") as kubeconfig:
        install_kustomization(kubeconfig, tmp_path_factory.mktemp("overlay"), ZONES)
        yield Machines(kubeconfig)


@pytest.fixture
async def site(machines):
    async with open_pod_namespace(machines.kubeconfig) as opened:
        yield opened
