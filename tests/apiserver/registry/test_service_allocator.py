import asyncio

import pytest

from covey.api.errors import Invalid
from covey.api.objects import Key, uid_of
from covey.api.resources import SERVICES
from covey.api.verbs import WriteOptions
from covey.api.well_known import API_IP, DNS_IP
from covey.apiserver.local_client import open_local_client
from covey.apiserver.registry.service_allocator import API_SERVICE, ServiceAllocator
from tests.apiserver.objects import service

A = Key("default", "a")
FIXED = {"type": "NodePort", "clusterIP": "10.96.0.50", "ports": [{"port": 80, "nodePort": 30001}]}


async def test_concurrent_services_get_distinct_addresses_and_ports(client):
    made = await asyncio.gather(
        *(client.create(SERVICES, service(f"s{n}", type="NodePort")) for n in range(300))
    )
    assert (
        len({s["spec"]["clusterIP"] for s in made})
        == len({s["spec"]["ports"][0]["nodePort"] for s in made})
        == 300
    )


def test_every_node_port_can_be_used_and_then_no_more():
    allocator, ports = ServiceAllocator(), []
    for number in range(2768):
        made = allocator.assign(service(f"s{number}", type="NodePort"), None)
        allocator.on_service(None, made)
        ports.append(made["spec"]["ports"][0]["nodePort"])
    assert sorted(ports) == list(range(30000, 32768))
    assert min(ports[:-86]) == 30086  # the low ones, which people ask for by number, go last
    with pytest.raises(Exception, match="range is full"):
        allocator.assign(service("more", type="NodePort"), None)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"clusterIP": API_IP}, "already allocated"),
        ({"clusterIP": DNS_IP}, "already allocated"),
        ({"clusterIP": "10.97.0.1"}, "not in the valid range"),
        ({"clusterIP": "nonsense"}, "valid IPv4 address"),
        ({"clusterIPs": ["10.96.0.50"]}, "must be empty"),
        ({"ipFamilies": ["IPv6"]}, "not configured"),
        ({"type": "NodePort", "ports": [{"port": 80, "nodePort": 80}]}, "30000-32767"),
    ],
)
async def test_refusals(client, spec, message):
    with pytest.raises(Invalid, match=message):
        await client.create(SERVICES, service("a", **spec))


async def test_what_is_taken_stays_taken_across_a_restart_until_its_service_goes(tmp_path):
    async with open_local_client(tmp_path) as client:
        await client.create(SERVICES, service("dry", **FIXED), WriteOptions(dry_run=True))
        await client.create(SERVICES, service("a", **FIXED))
    async with open_local_client(tmp_path) as client:
        for spec, message in ((FIXED, "IP is already"), (FIXED | {"clusterIP": ""}, "port is already")):
            with pytest.raises(Invalid, match=message):
                await client.create(SERVICES, service("b", **spec))
        await client.delete(SERVICES, A)
        assert (await client.create(SERVICES, service("b", **FIXED)))["spec"]["clusterIP"] == "10.96.0.50"


async def test_a_change_of_type_drops_what_the_new_type_cannot_use(client):
    def allocated(obj):
        fields = {**obj["spec"], **obj["spec"]["ports"][0]}
        return [name for name in ("clusterIP", "nodePort", "healthCheckNodePort") if name in fields]

    made = await client.create(SERVICES, service("a", type="LoadBalancer", externalTrafficPolicy="Local"))
    assert allocated(made) == ["clusterIP", "nodePort", "healthCheckNodePort"]
    for spec, expected in (
        ({"type": "NodePort"}, ["clusterIP", "nodePort"]),
        ({"type": "ClusterIP"}, ["clusterIP"]),
        ({"type": "ExternalName", "externalName": "example.com"}, []),
        ({"type": "NodePort"}, ["clusterIP", "nodePort"]),
    ):
        assert allocated(await client.patch(SERVICES, A, {"spec": spec})) == expected


async def test_the_api_service_comes_back(client):
    before = await client.get(SERVICES, API_SERVICE)
    await client.delete(SERVICES, API_SERVICE)
    after = await client.get(SERVICES, API_SERVICE)
    assert (after["spec"]["clusterIP"], uid_of(after) == uid_of(before)) == (API_IP, False)
