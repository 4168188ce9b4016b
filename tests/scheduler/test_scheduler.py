from covey.api.names import HOSTNAME, SELECTED_NODE
from covey.api.objects import annotations_of, condition_of, dig, is_terminating
from covey.api.resources import NODES, PODS, PVCS, Resource
from tests.support.objects import GPU, claim_spec, far, mounts, near, node, term

ON_NODE_0 = {HOSTNAME: "node-0"}


async def test_an_unschedulable_pod_says_why_and_goes_once_it_can(plane):
    await plane.make_pod("p", nodeSelector={"disk": "ssd"})
    (event,) = await plane.told("FailedScheduling")
    condition = condition_of(await plane.get(PODS, "p"), "PodScheduled")
    why = "0/3 nodes are available: 3 node(s) didn't match Pod's node affinity/selector."
    assert (condition["status"], condition["reason"], condition["message"]) == ("False", "Unschedulable", why)
    assert (event["type"], event["message"]) == ("Warning", why)
    await plane.patch(NODES, "node-1", metadata={"labels": {"disk": "ssd"}})
    assert await plane.node_of("p") == "node-1"
    assert (await plane.told("Scheduled"))[0]["message"].endswith("/p to node-1")


async def test_gated_pods_and_other_schedulers_pods_are_left(plane):
    await plane.make_pod("gated", schedulingGates=[{"name": "example.com/wait"}])
    await plane.make_pod("foreign", schedulerName="another")
    await plane.make_pod("plain")
    await plane.node_of("plain")
    assert [bool(each["spec"].get("nodeName")) for each in await plane.list(PODS)].count(True) == 1
    await plane.patch(PODS, "gated", spec={"schedulingGates": None})
    await plane.node_of("gated")


async def test_pods_take_turns_at_accelerators(plane):
    await plane.client.create(NODES, node("big", capacity={GPU: "2"}))
    await plane.patch(NODES, "big", spec={"taints": None})
    await plane.make_pod("holder", wants={GPU: "2"})
    assert await plane.node_of("holder") == "big"
    for name in "abc":
        await plane.make_pod(name, wants={GPU: "1"})
        await plane.refused(name, f"4 Insufficient {GPU}")
    await plane.delete(PODS, "holder")
    assert [await plane.node_of(name) for name in "ab"] == ["big", "big"]
    await plane.patch(PODS, "a", "status", status={"phase": "Succeeded"})
    assert await plane.node_of("c") == "big"


async def test_a_pod_waits_for_a_neighbour_to_come_or_go(plane):
    await plane.make_pod("friend", affinity=near(term({"app": "db"})))
    await plane.refused("friend", "pod affinity rules")
    await plane.make_pod("db", {"app": "db"}, nodeSelector=ON_NODE_0, affinity=far(term({"app": "foe"})))
    assert await plane.node_of("friend") == "node-0"
    await plane.make_pod("foe", {"app": "foe"}, nodeSelector=ON_NODE_0)
    await plane.make_pod("shy", nodeSelector=ON_NODE_0, affinity=far(term({"app": "db"})))
    await plane.refused("foe", "existing pods anti-affinity rules")
    await plane.refused("shy", "match pod anti-affinity rules")
    await plane.patch(PODS, "db", metadata={"labels": {"app": "retired"}})
    await plane.node_of("shy")
    await plane.delete(PODS, "db")
    await plane.node_of("foe")


async def test_a_restarted_scheduler_counts_the_pods_already_placed(idle_plane):
    apart = {"nodeSelector": ON_NODE_0, "affinity": far(term({"app": "db"}))}
    await idle_plane.make_pod("a", {"app": "db"}, **apart)
    await idle_plane.make_pod("b", {"app": "db"}, nodeName="node-0")
    async with idle_plane.running() as plane:
        await plane.refused("a", "anti-affinity")


async def test_a_claim_binds_and_is_kept_while_in_use(plane):
    await plane.make_pod("p", volumes=mounts("data"))
    await plane.refused("p", 'persistentvolumeclaim "data" not found')
    await plane.make(PVCS, "data", spec=claim_spec())
    await plane.node_of("p")
    claim = await plane.until(PVCS, "data", lambda claim: claim["status"]["phase"] == "Bound")
    assert claim["status"]["capacity"] == {"storage": "1Gi"}
    assert await plane.list(Resource("", "v1", "PersistentVolume", "persistentvolumes", False)) == []
    await plane.delete(PVCS, "data")
    await plane.make_pod("late", volumes=mounts("data"))
    await plane.refused("late", "is being deleted")
    assert is_terminating(await plane.get(PVCS, "data"))
    await plane.delete(PODS, "p")
    await plane.gone(PVCS, "data")


async def test_a_pod_returns_to_its_claims_node_but_is_not_tied_to_it(plane):
    async def lands_on(expected, **spec):
        await plane.make_pod("p", volumes=mounts("data"), **spec)
        assert await plane.node_of("p") == expected
        await plane.until(PVCS, "data", lambda claim: annotations_of(claim).get(SELECTED_NODE) == expected)
        await plane.delete(PODS, "p")
        await plane.gone(PODS, "p")

    await plane.make(PVCS, "data", spec=claim_spec())
    await lands_on("node-2", nodeName="node-2")
    await lands_on("node-2")
    await plane.patch(NODES, "node-2", spec={"unschedulable": True})
    await lands_on("node-0", nodeSelector=ON_NODE_0)


async def test_pods_go_with_their_node(plane):
    await plane.make_pod("lost", nodeName="node-0")
    await plane.make_pod("held", nodeName="node-0", metadata={"finalizers": ["example.com/hold"]})
    await plane.make_pod("safe", nodeName="node-1")
    await plane.running_pods(3)
    await plane.delete(NODES, "node-0")
    await plane.gone(PODS, "lost")
    held = await plane.until(PODS, "held", is_terminating)
    assert (held["status"]["phase"], condition_of(held, "DisruptionTarget")["reason"]) == (
        "Failed",
        "DeletionByPodGC",
    )
    assert not is_terminating(await plane.get(PODS, "safe"))


async def test_a_no_execute_taint_evicts_those_that_do_not_tolerate_it(plane):
    toleration = {"key": "k", "operator": "Exists", "effect": "NoExecute"}
    await plane.make_pod("intolerant", nodeName="node-0")
    await plane.make_pod("patient", nodeName="node-0", tolerations=[{**toleration, "tolerationSeconds": 60}])
    await plane.make_pod("tolerant", nodeName="node-0", tolerations=[toleration])
    await plane.patch(NODES, "node-0", spec={"taints": [{"key": "k", "effect": "NoExecute"}]})
    await plane.gone(PODS, "intolerant")
    await plane.running_pods(2)
    plane.seconds_ahead = 61
    for name in ("tolerant", "patient"):
        await plane.patch(PODS, name, metadata={"labels": {"look": "again"}})
    await plane.gone(PODS, "patient")
    assert not dig(await plane.get(PODS, "tolerant"), "metadata", "deletionTimestamp")
