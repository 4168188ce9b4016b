"""Checks on kube-apiserver the rows that covey's validation of NetworkPolicies is tested with."""

import pytest

from covey.client.http import HttpClient
from covey.client.kubeconfig import load_kubeconfig
from tests.api.validation.network_policy_cases import SharedNetworkPolicyTests


class TestNetworkPolicies(SharedNetworkPolicyTests):
    @pytest.fixture
    async def client(self, kube_apiserver):
        async with HttpClient(load_kubeconfig(kube_apiserver)) as client:
            yield client
