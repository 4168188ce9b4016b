from covey.api.objects import condition_of, dig, is_terminating
from covey.api.resources import NODES, PODS


async def test_pods_go_with_their_node(control_plane):
    await control_plane.make_pod("lost", nodeName="node-0")
    await control_plane.make_pod("held", nodeName="node-0", metadata={"finalizers": ["example.com/hold"]})
    await control_plane.make_pod("safe", nodeName="node-1")
    await control_plane.running_pods(3)
    await control_plane.delete(NODES, "node-0")
    await control_plane.gone(PODS, "lost")
    held = await control_plane.until(PODS, "held", is_terminating)
    assert (held["status"]["phase"], condition_of(held, "DisruptionTarget")["reason"]) == (
        "Failed",
        "DeletionByPodGC",
    )
    assert not is_terminating(await control_plane.get(PODS, "safe"))


async def test_a_no_execute_taint_evicts_those_that_do_not_tolerate_it(control_plane):
    toleration = {"key": "k", "operator": "Exists", "effect": "NoExecute"}
    await control_plane.make_pod("intolerant", nodeName="node-0")
    await control_plane.make_pod(
        "patient", nodeName="node-0", tolerations=[{**toleration, "tolerationSeconds": 60}]
    )
    await control_plane.make_pod("tolerant", nodeName="node-0", tolerations=[toleration])
    await control_plane.patch(NODES, "node-0", spec={"taints": [{"key": "k", "effect": "NoExecute"}]})
    await control_plane.gone(PODS, "intolerant")
    await control_plane.running_pods(2)
    control_plane.seconds_ahead = 61
    for name in ("tolerant", "patient"):
        await control_plane.patch(PODS, name, metadata={"labels": {"look": "again"}})
    await control_plane.gone(PODS, "patient")
    assert not dig(await control_plane.get(PODS, "tolerant"), "metadata", "deletionTimestamp")
