from covey.api.objects import has_condition
from covey.api.resources import NODES
from covey.apiserver.local_client import open_local_client
from covey.embedded.settings import Settings
from covey.embedded.virtual_nodes import register_nodes
from covey.kubelet.node_status import plan_node
from covey.kubelet.node_status_controller import host_architecture


async def test_a_node_is_ready_once_registered_and_needs_no_further_write(tmp_path):
    async with open_local_client(tmp_path) as client:
        await register_nodes(client, Settings(nodes=2, address="127.1.1.1"))
        nodes = (await client.list(NODES)).items
    assert [has_condition(node, "Ready") for node in nodes] == [True, True]
    assert [list(plan_node(node, host_architecture(), 0).actions) for node in nodes] == [[], []]
