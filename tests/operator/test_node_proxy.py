import pytest

from covey.api.errors import CoveyError
from covey.operator.health import Health
from covey.operator.node_proxy import run_node_proxy


async def test_the_proxy_refuses_a_node_that_does_not_exist(client):
    with pytest.raises(CoveyError, match="there is no node 'nope'"):
        await run_node_proxy(client, Health(), node="nope")
