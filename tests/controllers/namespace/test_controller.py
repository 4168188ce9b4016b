from covey.api.objects import condition_of, has_condition
from covey.api.resources import CONFIG_MAPS, DEPLOYMENTS, EVENTS, NAMESPACES, PODS, PVCS, SERVICE_ACCOUNTS
from tests.support.objects import claim_spec, mounts, template


async def test_a_namespace_loses_its_pods_first_and_says_what_holds_it(control_plane):
    await control_plane.make(PVCS, "data", spec=claim_spec())
    spec = {
        "replicas": 3,
        "selector": {"matchLabels": {"app": "a"}},
        "template": template("a", volumes=mounts("data")),
    }
    await control_plane.make(DEPLOYMENTS, "a", spec=spec)
    await control_plane.make_pod("held", metadata={"finalizers": ["example.com/hold"]})
    await control_plane.running_pods(4)
    await control_plane.delete(NAMESPACES, control_plane.namespace)
    waiting = await control_plane.until(
        NAMESPACES, control_plane.namespace, lambda n: has_condition(n, "NamespaceFinalizersRemaining")
    )
    assert (
        "example.com/hold in 1 resource" in condition_of(waiting, "NamespaceFinalizersRemaining")["message"]
    )
    assert await control_plane.get(CONFIG_MAPS, "kube-root-ca.crt")
    await control_plane.until(PODS, "held", lambda pod: pod["metadata"]["deletionGracePeriodSeconds"] == 0)
    await control_plane.patch(PODS, "held", metadata={"finalizers": None})
    await control_plane.gone(NAMESPACES, control_plane.namespace)
    for resource in (PODS, PVCS, DEPLOYMENTS, CONFIG_MAPS, SERVICE_ACCOUNTS, EVENTS):
        assert await control_plane.list(resource) == []
