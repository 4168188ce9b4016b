"""One Kubernetes with a real node, which runs deploy/. Its tests run in the node's network namespace."""

import pytest

from covey import Cluster
from tests.support.command import covey
from tests.support.kubernetes import kubernetes
from tests.upstream.node.host_requirements import empty_network, require_a_host_for_a_kubelet
from tests.upstream.node.install import check_logs, install_chart
from tests.upstream.node.pod_namespace import open_pod_namespace


@pytest.fixture(scope="package")
def node_kubeconfig(tmp_path_factory):
    require_a_host_for_a_kubelet()
    with empty_network(), kubernetes(tmp_path_factory.mktemp("node"), "--node") as kubeconfig:
        yield kubeconfig


@pytest.fixture(scope="package")
def deployed(node_kubeconfig, tmp_path_factory):
    install_chart(node_kubeconfig, tmp_path_factory.mktemp("helm"))


@pytest.fixture(scope="package")
def embedded_kubeconfig(node_kubeconfig):
    """An embedded cluster, with the node's own image."""
    covey("image", "load", node_kubeconfig.parent / "node/images.tar")
    with Cluster(offline=True) as cluster:
        yield cluster.kubeconfig


@pytest.fixture
async def real(node_kubeconfig, deployed):
    async with open_pod_namespace(node_kubeconfig) as site:
        yield site
        await check_logs(site)


@pytest.fixture
async def embedded(embedded_kubeconfig):
    async with open_pod_namespace(embedded_kubeconfig) as site:
        yield site
