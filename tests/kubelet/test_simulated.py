from covey.api.objects import Key, has_condition, labels_of
from covey.api.pods import ip_of, is_ready
from covey.api.resources import NODES, PODS
from covey.kubelet.simulated import SimulatedKubelet
from covey.reconcile.context import Context
from tests.support.waiting import eventually, running

KEY = Key("default", "p")


async def test_a_node_comes_up_and_its_pod_turns_ready_follows_it_down_and_finishes_deleting(client):
    context = Context(client)
    kubelet = SimulatedKubelet(context)
    pods = context.informers.of(PODS)
    async with running(context, kubelet):
        spec = {"nodeName": "n", "containers": [{"name": "c", "image": "any"}]}
        await client.create(PODS, {"metadata": KEY._asdict(), "spec": spec})
        await client.create(
            NODES, {"metadata": {"name": "n"}, "status": {"capacity": {"example.test/gpu": "8"}}}
        )
        await eventually(lambda: is_ready(pods.get(KEY)) and ip_of(pods.get(KEY)))
        node = await client.get(NODES, Key("", "n"))
        assert has_condition(node, "Ready")
        assert labels_of(node)["kubernetes.io/hostname"] == "n"
        assert node["status"]["allocatable"].items() >= {"example.test/gpu": "8", "cpu": "1M"}.items()

        down = {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}
        await client.patch(NODES, Key("", "n"), down, subresource="status")
        await eventually(lambda: not is_ready(pods.get(KEY)))
        await client.delete(PODS, KEY)
        await eventually(lambda: pods.get(KEY) is None)
