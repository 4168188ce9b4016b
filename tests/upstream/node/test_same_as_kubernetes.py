"""StatefulSet scenarios, played step by step on Kubernetes and on covey, with real pods on both."""

import asyncio
import json
from collections import Counter
from ipaddress import ip_address

import pytest

from covey.api.objects import dig, labels_of
from covey.api.resources import PVCS, STATEFUL_SETS
from covey.api.selectors import Scope
from tests.support.set_manifests import CLAIM, statefulset
from tests.upstream.node.pod_namespace import eventually_equals, pod, service, template

pytestmark = pytest.mark.timeout(400)


def web(version="1", **container):
    return template({"app": "web", "version": version}, **container)


def starts(*ordinals):
    return [f"web-{ordinal} {event}" for ordinal in ordinals for event in ("created", "ready")]


def stops(*ordinals):
    return [f"web-{ordinal} {event}" for ordinal in ordinals for event in ("stopping", "gone")]


def replaces(*ordinals):
    return [event for ordinal in ordinals for event in stops(ordinal) + starts(ordinal)]


def create(**spec):
    return lambda site: site.apply(statefulset(**{"serviceName": "web", "template": web(), **spec}))


def change(**spec):
    return kubectl("patch", "statefulset/web", "--type=merge", "-p", json.dumps({"spec": spec}))


def kubectl(*args):
    return lambda site: site.kubectl(*args)


def partition(ordinal):
    return {"rollingUpdate": {"partition": ordinal}}


class Both:
    def __init__(self, *sites):
        self.sites = sites

    async def each(self, act):
        return await asyncio.gather(*map(act, self.sites))

    async def step(self, act, events, *, ordered=True):
        """Both report these events and no other, and then give the same DNS answers.

        Where Kubernetes acts on pods side by side, only each pod's own events have an order.
        """

        def arranged(events):
            return events if ordered else sorted(events, key=lambda event: event.split()[0])

        await self.each(act)
        await self.see(has_unread_spec, False)
        await self.each(lambda site: eventually_equals(lambda: arranged(site.events), arranged(events)))
        await self._same_answers()
        for site in self.sites:
            assert arranged(site.events) == arranged(events)
            site.events.clear()

    async def see(self, observe, expected):
        await self.each(lambda site: eventually_equals(lambda: observe(site), expected))

    async def _same_answers(self):
        async def disagreements():
            real, embedded = await self.each(answers)
            return {
                asked: (found, embedded[asked]) for asked, found in real.items() if found != embedded[asked]
            }

        ready = sorted(f"<{name}>" for name in self.sites[0].ready() - {"client"})
        await self.see(
            lambda site: site.look_up("client", ("a", site.full_name("web"))), [ready or ["NXDOMAIN"]]
        )
        await eventually_equals(disagreements, {})


async def has_unread_spec(site):
    sets = (await site.client.list(STATEFUL_SETS, Scope(site.namespace))).items
    return any(dig(web, "status", "observedGeneration") != web["metadata"]["generation"] for web in sets)


async def is_rolled_out(site):
    status = (await site.client.get(STATEFUL_SETS, site.key("web")))["status"]
    return status["currentRevision"] == status["updateRevision"]


async def answers(site):
    names = ["web", *(f"web-{ordinal}.web" for ordinal in range(4))]
    questions = {f"A {name}": ("a", site.full_name(name)) for name in names}
    questions |= {f"SRV {name}": ("srv", site.full_name(name)) for name in ("web", "_http._tcp.web")}
    for name in site.ready() - {"client"}:
        questions[f"PTR {name}"] = ("ptr", ip_address(site.addresses()[name]).reverse_pointer)
    return dict(zip(questions, await site.look_up("client", *questions.values()), strict=True))


@pytest.fixture
async def both(real, embedded):
    both = Both(real, embedded)
    await both.each(lambda site: site.apply(pod("client", {}), service("web", clusterIP="None")))
    await both.see(lambda site: site.events, ["client created", "client ready"])
    for site in both.sites:
        site.events.clear()
    return both


def versions(site):
    return "".join(labels_of(pod).get("version", "") for _, pod in sorted(site.pods().items()))


async def test_scale(both):
    await both.step(create(replicas=2), starts(0, 1))
    await both.step(change(replicas=4), starts(2, 3))
    await both.step(change(replicas=1), stops(3, 2, 1))
    await both.step(change(replicas=0), stops(0))


async def test_scale_in_parallel(both):
    await both.step(create(podManagementPolicy="Parallel"), starts(0, 1, 2), ordered=False)
    await both.step(change(replicas=1), stops(1, 2), ordered=False)


async def test_an_unready_pod_has_no_name_and_holds_back_the_next(both):
    await both.step(create(replicas=2, template=web(held=True)), ["web-0 created"])
    await both.step(lambda site: site.set_ready("web-0"), ["web-0 ready", "web-1 created"])
    await both.step(lambda site: site.set_ready("web-1"), ["web-1 ready"])
    await both.step(lambda site: site.set_ready("web-0", False), ["web-0 unready"])
    await both.step(change(replicas=3), [])
    await both.step(lambda site: site.set_ready("web-0"), ["web-0 ready", "web-2 created"])


async def test_rollout_and_partition(both):
    await both.step(create(), starts(0, 1, 2))
    await both.step(change(template=web("2")), replaces(2, 1, 0))
    await both.see(is_rolled_out, True)
    await both.step(change(template=web("3"), updateStrategy=partition(2)), replaces(2))
    await both.step(kubectl("delete", "pod/web-0", "--wait=false"), replaces(0))
    await both.see(versions, "223")
    await both.step(change(updateStrategy=partition(0)), replaces(1, 0))
    await both.see(versions, "333")


async def test_deletion(both):
    await both.step(create(), starts(0, 1, 2))
    await both.step(kubectl("delete", "pod/web-1", "--wait=false"), replaces(1))
    await both.step(kubectl("delete", "statefulset/web", "--cascade=orphan"), [])
    await both.step(create(replicas=2), stops(2))
    await both.step(kubectl("delete", "statefulset/web"), stops(0, 1), ordered=False)


@pytest.mark.parametrize(("scaled", "deleted"), [("Retain", "Delete"), ("Delete", "Retain")])
async def test_retention(both, real, scaled, deleted):
    """Each pod adds a line to its volume when told to, so the lines count the pods that have had it."""

    async def lines_after_one_more(site):
        return Counter((await site.sh("web-1", "echo line >> /data/log; cat /data/log")).split())["line"]

    await real.apply(*(volume(f"{real.namespace}-{number}") for number in range(3)))
    manifest = create(
        replicas=2,
        template=web(volumeMounts=[{"name": "data", "mountPath": "/data"}]),
        volumeClaimTemplates=[CLAIM],
        persistentVolumeClaimRetentionPolicy={"whenScaled": scaled, "whenDeleted": deleted},
    )
    claims = {"data-web-0", "data-web-1"}
    await both.step(manifest, starts(0, 1))
    assert await both.each(lines_after_one_more) == [1, 1]
    await both.step(change(replicas=1), stops(1))
    await both.see(lambda site: site.names(PVCS), claims if scaled == "Retain" else {"data-web-0"})
    await both.step(change(replicas=2), starts(1))
    assert await both.each(lines_after_one_more) == ([2, 2] if scaled == "Retain" else [1, 1])
    await both.step(kubectl("delete", "statefulset/web"), stops(0, 1), ordered=False)
    await both.see(lambda site: site.names(PVCS), claims if deleted == "Retain" else set())


def volume(name):
    """The node has no provisioner. Its /var/lib is its own, and goes with it."""
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": name},
        "spec": {
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "1Mi"},
            "hostPath": {"path": f"/var/lib/volumes/{name}", "type": "DirectoryOrCreate"},
        },
    }
