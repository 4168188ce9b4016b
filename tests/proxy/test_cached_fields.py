"""A proxy on a real node decides from trimmed objects what it would from whole ones."""

from contextlib import asynccontextmanager

import pytest

from covey.api.objects import with_metadata
from covey.api.resources import ENDPOINT_SLICES, PODS, SERVICES
from covey.api.well_known import SERVICE_NAME
from covey.proxy.cached_fields import TRANSFORMS
from covey.proxy.proxier import Proxier
from covey.proxy.service_ports import exclusive_ip_of, service_ports, traffic_policy_of, unpacked
from covey.proxy.table_elements import TableElements
from covey.reconcile.context import Context
from tests.proxy.network_fixture import open_network
from tests.proxy.test_proxier import LABELLED, Server
from tests.support.isolation import isolated
from tests.support.network_objects import key, service
from tests.support.waiting import eventually, running

FROM_PODS = {"endpointslice.kubernetes.io/managed-by": "endpointslice-controller.k8s.io"}


@pytest.mark.parametrize(
    ("spec", "status", "ip"),
    [
        ({}, {"podIP": "10.0.0.1"}, "10.0.0.1"),
        ({}, {"podIP": "fd00::1", "podIPs": [{"ip": "fd00::1"}, {"ip": "10.0.0.1"}]}, "10.0.0.1"),
        ({}, {"podIP": "10.0.0.1", "phase": "Failed"}, ""),
        ({"hostNetwork": True}, {"podIP": "10.0.0.1"}, ""),
        ({}, {}, ""),
    ],
)
def test_a_trimmed_pod_has_the_same_address(spec, status, ip):
    pod = {"metadata": {"name": "a", "managedFields": [{}]}, "spec": spec, "status": status}
    trimmed = TRANSFORMS[PODS](pod)
    assert exclusive_ip_of(trimmed) == exclusive_ip_of(pod) == ip
    assert trimmed["metadata"] == {"name": "a"}


@pytest.mark.parametrize(
    ("labels", "is_packed"), [(FROM_PODS, True), (FROM_PODS | LABELLED, False), ({}, False)]
)
def test_a_trimmed_service_has_the_same_ports(labels, is_packed):
    def read(web, slice_):
        policy, problem = traffic_policy_of(web)
        return policy, problem, service_ports(web, policy, [slice_], lambda e: {"k": e["targetRef"]["name"]})

    web = service(
        "web",
        ports=[{"name": "dns", "port": 53, "protocol": "UDP"}],
        annotations={"covey/affinity": "k", "covey/affinity-min-endpoints": "2"},
        clusterIPs=["fd00::1", "10.96.0.9"],
        internalTrafficPolicy="Local",
        sessionAffinity="ClientIP",
        sessionAffinityConfig={"clientIP": {"timeoutSeconds": 7}},
    )
    endpoint = {
        "addresses": ["10.0.0.1"],
        "conditions": {"ready": False, "serving": True, "terminating": True},
        "hints": {"forZones": [{"name": "a"}], "forNodes": [{"name": "n"}]},
        "nodeName": "n",
        "targetRef": {"kind": "Pod", "name": "a", "uid": "1"},
    }
    content = {"addressType": "IPv4", "ports": [{"name": "dns", "port": 5353, "protocol": "UDP"}]}
    slice_ = with_metadata({"metadata": {}, **content, "endpoints": [endpoint]}, labels=labels)
    trimmed = TRANSFORMS[ENDPOINT_SLICES](slice_)
    assert ("endpoints" not in trimmed) == is_packed
    assert read(TRANSFORMS[SERVICES](web), unpacked(trimmed)) == read(web, slice_)
    assert read(web, slice_)[2][0].backends


@asynccontextmanager
async def proxy_alone(network, client):
    """With no endpoints controller, so that slices stay as the test wrote them."""
    context = Context(client, transforms=TRANSFORMS)
    async with running(context, proxy := Proxier(context, network.router.thread, node="node-0")):
        await proxy.settled()
        yield proxy


def slice_of(name, labels):
    metadata = {"name": name, "namespace": "default", "labels": {**labels, SERVICE_NAME: name}}
    listed = {"ports": [{"port": 80}], "endpoints": [{"addresses": ["10.244.0.1"]}]}
    return {"metadata": metadata, "addressType": "IPv4", **listed}


@isolated
async def test_a_service_is_served_before_its_label_reaches_its_slice(tmp_path):
    async with open_network(tmp_path) as network:
        await network.pod("a", 1, {})
        ip = await network.service("web")
        await network.client.create(ENDPOINT_SLICES, slice_of("web", FROM_PODS))
        async with proxy_alone(network, network.client) as proxy:
            await network.client.patch(SERVICES, key("web"), {"metadata": {"labels": LABELLED}})
            await proxy.settled()
            assert await network.count_backends(None, ip, 2) == {"a": 2}


@pytest.mark.parametrize("old", [False, True], ids=["new server", "old server"])
@isolated
async def test_a_headless_service_causes_no_sync(tmp_path, monkeypatch, old):
    async with open_network(tmp_path) as network:
        server, synced = Server(network.client, old=old), []
        async with proxy_alone(network, server) as proxy:
            monkeypatch.setattr(TableElements, "set_service", lambda _, key, *__: synced.append(key.name))
            await network.service("headless", labels=LABELLED, clusterIP="None")
            await network.client.create(ENDPOINT_SLICES, slice_of("headless", {}))
            await network.service("web", labels=LABELLED)
            await eventually(lambda: synced)
            await proxy.settled()
        assert synced == ["web"]
