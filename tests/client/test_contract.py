import pytest

from covey.apiserver.local_client import open_local_client
from covey.client.http import HttpClient
from covey.client.kubeconfig import load_kubeconfig
from tests.client.contract import ClientContract
from tests.support.api import serving


class TestInProcess(ClientContract):
    pass


class TestOverHttp(ClientContract):
    @pytest.fixture
    async def client(self, tmp_path):
        async with (
            open_local_client(tmp_path) as local,
            serving(local, tmp_path) as served,
            HttpClient(load_kubeconfig(served.kubeconfig), page_size=2) as client,
        ):
            yield client
