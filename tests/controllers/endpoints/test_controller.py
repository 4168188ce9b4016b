"""EndpointSlices and Endpoints, against the API server."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from covey.api.endpointslices import endpoints_of
from covey.api.errors import NotFound
from covey.api.objects import Key, key_of, name_of, resource_version_of
from covey.api.resources import ENDPOINT_SLICES, ENDPOINTS, NODES, PODS, SERVICES
from covey.api.well_known import HEADLESS, TOLERATE_UNREADY, ZONE
from covey.controllers.endpoints.controller import EndpointsController
from covey.controllers.endpoints.endpoints import OVER_CAPACITY, PodEndpoint, plan_endpoints
from covey.controllers.endpoints.endpointslices import MANAGED_BY
from covey.controllers.endpoints.mirroring import FROM_ENDPOINTS, SKIP_MIRROR
from covey.controllers.endpoints.service_index import ServiceIndex
from covey.controllers.load_balancer.controller import LoadBalancerController
from covey.reconcile.context import Context
from tests.support.network_objects import (
    add_node,
    add_pod,
    add_service,
    endpoints,
    key,
    service,
    set_ready,
    slices,
)
from tests.support.waiting import eventually, running

WEB = {"app": "web"}


@pytest.fixture
async def settled(client):
    context = Context(client)
    controller = EndpointsController(context)
    async with running(context, controller, LoadBalancerController(context, "127.1.2.3")):
        yield controller.settled


async def listed(client, name="web"):
    return {e["addresses"][0]: e for slice_ in await slices(client, name) for e in endpoints_of(slice_)}


async def becomes(read, expected):
    async def check():
        assert await read() == expected
        return True

    await eventually(check, 10)


async def subsets(client):
    return (await client.get(ENDPOINTS, key("web"))).get("subsets", [])


async def test_a_pod_through_its_life(client, settled):
    await add_node(client, "node-0", {ZONE: "a"})
    await add_service(client, "web", WEB, trafficDistribution="PreferSameNode")
    await add_pod(client, "web-0", "10.244.0.1", WEB, ready=False, hostname="web-0", subdomain="web")
    await settled()
    pod = await client.get(PODS, key("web-0"))
    reference = {"kind": "Pod", "namespace": "default", "name": "web-0", "uid": pod["metadata"]["uid"]}
    place = {"hostname": "web-0", "nodeName": "node-0", "targetRef": reference}
    conditions = {"ready": False, "serving": False, "terminating": False}
    entry = {"addresses": ["10.244.0.1"], "conditions": conditions, "zone": "a", **place}
    assert await listed(client) == {"10.244.0.1": entry}
    ports, address = [{"port": 80, "protocol": "TCP"}], {"ip": "10.244.0.1", **place}
    await becomes(lambda: subsets(client), [{"notReadyAddresses": [address], "ports": ports}])

    await set_ready(client, "web-0", True)
    await client.patch(NODES, Key("", "node-0"), {"metadata": {"labels": {ZONE: "b"}}})
    await settled()
    hints = {"forZones": [{"name": "b"}], "forNodes": [{"name": "node-0"}]}
    assert (await listed(client))["10.244.0.1"]["hints"] == hints
    await becomes(lambda: subsets(client), [{"addresses": [address], "ports": ports}])

    await client.delete(PODS, key("web-0"))
    await settled()
    conditions = {"ready": False, "serving": True, "terminating": True}
    assert (await listed(client))["10.244.0.1"]["conditions"] == conditions
    await becomes(lambda: subsets(client), [])

    await client.delete(PODS, key("web-0"), grace=0)
    await settled()
    assert [endpoints_of(slice_) for slice_ in await slices(client, "web")] == [[]]


@pytest.mark.parametrize(
    "options", [{"publishNotReadyAddresses": True}, {"annotations": {TOLERATE_UNREADY: "true"}}]
)
async def test_unready_addresses_of_a_headless_service(client, settled, options):
    await add_pod(client, "web-0", "10.244.0.1", WEB, ready=False)
    await add_service(client, "web", WEB, (), labels={"team": "x"}, clusterIP="None", **options)
    await settled()
    conditions = {"ready": True, "serving": False, "terminating": False}
    assert (await listed(client))["10.244.0.1"]["conditions"] == conditions
    summary = await eventually(lambda: client.get(ENDPOINTS, key("web")))
    assert summary["subsets"][0]["addresses"][0]["ip"] == "10.244.0.1"
    for obj in (summary, *await slices(client, "web")):
        assert {HEADLESS: "", "team": "x"}.items() <= obj["metadata"]["labels"].items()


async def test_named_target_ports_split_slices(client, settled):
    await add_service(client, "web", WEB, [{"name": "web", "port": 80, "targetPort": "http"}])
    for n, (number, protocol) in enumerate([(8080, "TCP"), (9090, "TCP"), (8080, "TCP"), (7070, "UDP")]):
        port = {"name": "http", "containerPort": number, "protocol": protocol}
        await add_pod(client, f"web-{n}", f"10.244.0.{n + 1}", WEB, ports=[port])
    await settled()
    found = [
        ([p["port"] for p in s.get("ports") or ()], len(s["endpoints"])) for s in await slices(client, "web")
    ]
    assert sorted(found) == [([], 1), ([8080], 2), ([9090], 1)]


async def test_a_change_rewrites_only_its_slice_and_a_restart_none(client):
    async def revisions():
        return {name_of(slice_): resource_version_of(slice_) for slice_ in await slices(client, "web")}

    await add_service(client, "web", WEB, clusterIP="None")
    controller = EndpointsController(context := Context(client))
    async with running(context, controller):
        await asyncio.gather(*(add_pod(client, f"web-{n}", f"10.244.1.{n}", WEB) for n in range(1, 251)))
        await controller.settled()
        assert sorted(len(slice_["endpoints"]) for slice_ in await slices(client, "web")) == [50, 100, 100]
        before = await revisions()
        await set_ready(client, "web-7", False)
        await controller.settled()
        after = await revisions()
        assert len(after.items() - before.items()) == 1
    controller = EndpointsController(context := Context(client))
    async with running(context, controller):
        await controller.settled()
        assert await revisions() == after


async def test_edited_deleted_and_duplicated_slices_are_repaired(client, settled):
    async def addresses():
        return sorted(e["addresses"][0] for s in await slices(client, "web") for e in endpoints_of(s))

    await add_service(client, "web", WEB)
    for n in (1, 2):
        await add_pod(client, f"web-{n}", f"10.244.0.{n}", WEB)
    for damage in (
        lambda s: client.patch(ENDPOINT_SLICES, key_of(s), {"endpoints": [{"addresses": ["10.9.9.9"]}]}),
        lambda s: client.patch(ENDPOINT_SLICES, key_of(s), {"endpoints": s["endpoints"] * 2}),
        lambda s: client.delete(ENDPOINT_SLICES, key_of(s)),
        lambda s: client.create(
            ENDPOINT_SLICES,
            {**s, "metadata": {"name": "twin", "namespace": "default", "labels": s["metadata"]["labels"]}},
        ),
    ):
        await settled()
        await damage((await slices(client, "web"))[0])
        await becomes(addresses, ["10.244.0.1", "10.244.0.2"])


async def test_labels_and_selectors_move_pods_and_deletion_leaves_nothing(client, settled):
    await add_service(client, "web", WEB)
    await add_pod(client, "a", "10.244.0.1", WEB)
    await add_pod(client, "b", "10.244.0.2", {"app": "next"})
    await client.patch(SERVICES, key("web"), {"spec": {"selector": {"app": "next"}}})
    await settled()
    assert list(await listed(client)) == ["10.244.0.2"]
    await client.patch(PODS, key("a"), {"metadata": {"labels": {"app": "next"}}})
    await client.patch(PODS, key("b"), {"metadata": {"labels": WEB}})
    await settled()
    assert list(await listed(client)) == ["10.244.0.1"]
    await client.delete(SERVICES, key("web"))
    await settled()
    assert not await slices(client, "web")
    await becomes(lambda: names(client, ENDPOINTS), ["kubernetes"])


async def names(client, resource):
    return [name_of(obj) for obj in (await client.list(resource)).items]


async def test_hand_written_endpoints_are_mirrored(client, settled):
    ips = [f"10.1.0.{n}" for n in range(1, 121)]
    await client.create(ENDPOINTS, endpoints("web", ips, unready=["10.2.0.1"]))
    await settled()
    assert not await slices(client, "web")  # not without a Service
    await add_service(client, "web", clusterIP="None")
    await settled()
    mirrored = await slices(client, "web")
    assert sorted(len(slice_["endpoints"]) for slice_ in mirrored) == [21, 100]
    assert {MANAGED_BY: FROM_ENDPOINTS, HEADLESS: ""}.items() <= mirrored[0]["metadata"]["labels"].items()
    assert (await listed(client))["10.2.0.1"]["conditions"] == {"ready": False}
    await client.update(ENDPOINTS, endpoints("web", ["10.3.0.1"]))
    await settled()
    assert list(await listed(client)) == ["10.3.0.1"]
    await client.patch(ENDPOINTS, key("web"), {"metadata": {"labels": {SKIP_MIRROR: "true"}}})
    await settled()
    assert not await slices(client, "web")
    await client.delete(SERVICES, key("web"))
    await becomes(lambda: names(client, ENDPOINTS), ["kubernetes"])


async def test_a_flood_of_services_without_pods_delays_only_their_empty_objects(client, settled):
    await add_service(client, "lonely", {"app": "none"})
    assert not endpoints_of((await eventually(lambda: slices(client, "lonely")))[0])
    await asyncio.gather(*(add_service(client, f"s{n}", {"n": str(n)}, clusterIP="None") for n in range(400)))
    await add_pod(client, "a", "10.244.0.1", {"n": "0"})
    await settled()
    assert list(await listed(client, "s0")) == ["10.244.0.1"]
    with pytest.raises(NotFound):
        await client.get(ENDPOINTS, key("s1"))


def test_endpoints_hold_a_thousand_addresses_ready_ones_first():
    conditions = [{"ready": n >= 5, "terminating": False} for n in range(1002)]
    members = [PodEndpoint((), {"addresses": [str(n)], "conditions": c}) for n, c in enumerate(conditions)]
    (create,) = plan_endpoints(service("web", WEB, ()), members, None)
    (subset,) = create.obj["subsets"]
    assert (len(subset["addresses"]), len(subset["notReadyAddresses"])) == (997, 3)
    assert create.obj["metadata"]["annotations"] == {OVER_CAPACITY: "truncated"}


async def test_a_load_balancer_gets_the_clusters_address(client, settled):
    async def ingress(name):
        return (await client.get(SERVICES, key(name)))["status"]["loadBalancer"].get("ingress")

    await add_service(client, "theirs", type="LoadBalancer", loadBalancerClass="example.com/other")
    await add_service(client, "web", type="LoadBalancer")
    await becomes(lambda: ingress("web"), [{"ip": "127.1.2.3", "ipMode": "Proxy"}])
    assert await ingress("theirs") is None
    await client.patch(SERVICES, key("web"), {"spec": {"type": "NodePort"}})
    await becomes(lambda: ingress("web"), None)


LABELS = st.dictionaries(st.sampled_from("abc"), st.sampled_from("12"))


@given(st.lists(st.tuples(LABELS.filter(bool), st.booleans())), LABELS)
def test_the_index_agrees_with_a_scan(selectors, labels):
    index = ServiceIndex()
    for number, (selector, _) in enumerate(selectors):
        index.add(key(str(number)), selector)
    for number, (selector, kept) in enumerate(selectors):
        if not kept:
            index.remove(key(str(number)), selector)
    scanned = [key(str(n)) for n, (s, kept) in enumerate(selectors) if kept and s.items() <= labels.items()]
    assert sorted(index.selecting("default", labels)) == sorted(scanned)
    assert not index.selecting("other", labels)
