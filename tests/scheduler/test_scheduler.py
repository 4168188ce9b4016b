from covey.api.objects import annotations_of, condition_of
from covey.api.resources import NODES, PODS, PVCS
from covey.api.well_known import HOSTNAME, SELECTED_NODE
from tests.support.objects import GPU, claim_spec, far, mounts, near, node, term

ON_NODE_0 = {HOSTNAME: "node-0"}


async def test_an_unschedulable_pod_says_why_and_goes_once_it_can(control_plane):
    await control_plane.make_pod("p", nodeSelector={"disk": "ssd"})
    (event,) = await control_plane.events("FailedScheduling")
    condition = condition_of(await control_plane.get(PODS, "p"), "PodScheduled")
    why = "0/3 nodes are available: 3 node(s) didn't match Pod's node affinity/selector."
    assert (condition["status"], condition["reason"], condition["message"]) == ("False", "Unschedulable", why)
    assert (event["type"], event["message"]) == ("Warning", why)
    await control_plane.patch(NODES, "node-1", metadata={"labels": {"disk": "ssd"}})
    assert await control_plane.node_of("p") == "node-1"
    assert (await control_plane.events("Scheduled"))[0]["message"].endswith("/p to node-1")


async def test_gated_pods_and_other_schedulers_pods_are_left(control_plane):
    await control_plane.make_pod("gated", schedulingGates=[{"name": "example.com/wait"}])
    await control_plane.make_pod("foreign", schedulerName="another")
    await control_plane.make_pod("plain")
    await control_plane.node_of("plain")
    assert [bool(each["spec"].get("nodeName")) for each in await control_plane.list(PODS)].count(True) == 1
    await control_plane.patch(PODS, "gated", spec={"schedulingGates": None})
    await control_plane.node_of("gated")


async def test_pods_take_turns_at_accelerators(control_plane):
    await control_plane.client.create(NODES, node("big", capacity={GPU: "2"}))
    await control_plane.patch(NODES, "big", spec={"taints": None})
    await control_plane.make_pod("holder", wants={GPU: "2"})
    assert await control_plane.node_of("holder") == "big"
    for name in "abc":
        await control_plane.make_pod(name, wants={GPU: "1"})
        await control_plane.refused(name, f"4 Insufficient {GPU}")
    await control_plane.delete(PODS, "holder")
    assert [await control_plane.node_of(name) for name in "ab"] == ["big", "big"]
    await control_plane.patch(PODS, "a", "status", status={"phase": "Succeeded"})
    assert await control_plane.node_of("c") == "big"


async def test_a_pod_waits_for_a_neighbour_to_come_or_go(control_plane):
    await control_plane.make_pod("friend", affinity=near(term({"app": "db"})))
    await control_plane.refused("friend", "pod affinity rules")
    await control_plane.make_pod(
        "db", {"app": "db"}, nodeSelector=ON_NODE_0, affinity=far(term({"app": "foe"}))
    )
    assert await control_plane.node_of("friend") == "node-0"
    await control_plane.make_pod("foe", {"app": "foe"}, nodeSelector=ON_NODE_0)
    await control_plane.make_pod("shy", nodeSelector=ON_NODE_0, affinity=far(term({"app": "db"})))
    await control_plane.refused("foe", "existing pods anti-affinity rules")
    await control_plane.refused("shy", "match pod anti-affinity rules")
    await control_plane.patch(PODS, "db", metadata={"labels": {"app": "retired"}})
    await control_plane.node_of("shy")
    await control_plane.delete(PODS, "db")
    await control_plane.node_of("foe")


async def test_a_restarted_scheduler_counts_the_pods_already_placed(idle_control_plane):
    apart = {"nodeSelector": ON_NODE_0, "affinity": far(term({"app": "db"}))}
    await idle_control_plane.make_pod("a", {"app": "db"}, **apart)
    await idle_control_plane.make_pod("b", {"app": "db"}, nodeName="node-0")
    async with idle_control_plane.running() as control_plane:
        await control_plane.refused("a", "anti-affinity")


async def test_a_pod_returns_to_its_claims_node_but_is_not_tied_to_it(control_plane):
    async def lands_on(expected, **spec):
        await control_plane.make_pod("p", volumes=mounts("data"), **spec)
        assert await control_plane.node_of("p") == expected
        await control_plane.until(
            PVCS, "data", lambda claim: annotations_of(claim).get(SELECTED_NODE) == expected
        )
        await control_plane.delete(PODS, "p")
        await control_plane.gone(PODS, "p")

    await control_plane.make(PVCS, "data", spec=claim_spec())
    await lands_on("node-2", nodeName="node-2")
    await lands_on("node-2")
    await control_plane.patch(NODES, "node-2", spec={"unschedulable": True})
    await lands_on("node-0", nodeSelector=ON_NODE_0)
