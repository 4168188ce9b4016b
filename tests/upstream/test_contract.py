import pytest

from covey.client.http import HttpClient
from covey.client.kubeconfig import load_kubeconfig
from tests.client.contract import ClientContract


class TestKubeApiserver(ClientContract):
    @pytest.fixture
    async def client(self, kube_apiserver):
        async with HttpClient(load_kubeconfig(kube_apiserver), page_size=2) as client:
            yield client
