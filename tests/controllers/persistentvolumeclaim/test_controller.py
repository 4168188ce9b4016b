from covey.api.objects import is_terminating
from covey.api.resources import PODS, PVCS, PVS
from tests.support.objects import claim_spec, mounts


async def test_a_claim_binds_and_is_kept_while_in_use(control_plane):
    await control_plane.make_pod("p", volumes=mounts("data"))
    await control_plane.refused("p", 'persistentvolumeclaim "data" not found')
    await control_plane.make(PVCS, "data", spec=claim_spec())
    await control_plane.node_of("p")
    claim = await control_plane.until(PVCS, "data", lambda claim: claim["status"]["phase"] == "Bound")
    assert claim["status"]["capacity"] == {"storage": "1Gi"}
    volume = await control_plane.get(PVS, claim["spec"]["volumeName"])
    assert volume["spec"]["claimRef"]["uid"] == claim["metadata"]["uid"]
    await control_plane.delete(PVCS, "data")
    await control_plane.make_pod("late", volumes=mounts("data"))
    await control_plane.refused("late", "is being deleted")
    assert is_terminating(await control_plane.get(PVCS, "data"))
    await control_plane.delete(PODS, "p")
    await control_plane.gone(PVCS, "data")
    await control_plane.gone(PVS, claim["spec"]["volumeName"])
