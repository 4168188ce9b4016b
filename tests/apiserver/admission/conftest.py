import pytest

from tests.support.webhooks import sandbox_on


@pytest.fixture
async def sandbox(served):
    """tests/upstream runs the tests that use this again, on kube-apiserver."""
    async with sandbox_on(served.kubeconfig) as made:
        yield made
