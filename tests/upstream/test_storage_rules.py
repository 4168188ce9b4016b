"""Checks on kube-apiserver the rows that covey's validation of volumes and classes is tested with."""

import pytest

from covey.client.http import HttpClient
from covey.client.kubeconfig import load_kubeconfig
from tests.api.validation.storage_cases import SharedStorageTests


class TestStorage(SharedStorageTests):
    @pytest.fixture
    async def client(self, kube_apiserver):
        async with HttpClient(load_kubeconfig(kube_apiserver)) as client:
            yield client
