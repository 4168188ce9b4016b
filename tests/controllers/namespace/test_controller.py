import time

from covey.api.objects import condition_of, format_time, has_condition, name_of, uid_of
from covey.api.resources import CONFIG_MAPS, DEPLOYMENTS, EVENTS, NAMESPACES, PODS, PVCS, SERVICE_ACCOUNTS
from covey.controllers.event_expiry.controller import EventExpiry
from covey.controllers.event_expiry.planner import plan_expiry
from covey.reconcile.context import Context
from tests.support.control_plane import CA
from tests.support.objects import claim_spec, mounts, template
from tests.support.waiting import running


async def test_the_default_account_and_root_certificate_come_back(control_plane):
    await control_plane.until(CONFIG_MAPS, "kube-root-ca.crt", lambda found: found["data"] == {"ca.crt": CA})
    await control_plane.patch(CONFIG_MAPS, "kube-root-ca.crt", data={"ca.crt": "another"})
    await control_plane.until(CONFIG_MAPS, "kube-root-ca.crt", lambda found: found["data"] == {"ca.crt": CA})
    before = await control_plane.get(SERVICE_ACCOUNTS, "default")
    await control_plane.delete(SERVICE_ACCOUNTS, "default")
    await control_plane.until(SERVICE_ACCOUNTS, "default", lambda account: uid_of(account) != uid_of(before))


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


def test_events_expire_an_hour_after_they_were_last_seen():
    def event(name, created, **fields):
        return {
            "metadata": {"name": name, "resourceVersion": "1", "creationTimestamp": format_time(created)},
            **fields,
        }

    plan = plan_expiry([event("old", 0), event("repeated", 0, lastTimestamp=format_time(900))], now=3600)
    assert ([name_of(action.obj) for action in plan.actions], plan.wake_at) == (["old"], 4500)


async def test_the_oldest_events_go_when_there_are_too_many(idle_control_plane):
    context = Context(idle_control_plane.client, time.time)
    async with running(context, EventExpiry(context, max_events=10)):
        for number in range(11):
            about = {"kind": "Pod", "name": "p", "namespace": idle_control_plane.namespace}
            await idle_control_plane.make(EVENTS, f"e{number:02}", involvedObject=about, reason="Tested")
        left = await idle_control_plane.until_all(EVENTS, lambda events: len(events) == 9)
    assert min(map(name_of, left)) == "e02"
