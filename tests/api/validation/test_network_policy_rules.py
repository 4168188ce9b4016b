import pytest

from tests.api.validation.network_policy_cases import SharedNetworkPolicyTests

pytestmark = pytest.mark.asyncio(loop_scope="module")


class TestNetworkPolicies(SharedNetworkPolicyTests):
    pass
