"""Each published policy, with real packets between pods that have its workloads' labels and ports."""

import pytest

from covey.api.objects import name_of, with_metadata
from covey.api.resources import NETWORK_POLICIES
from covey.api.selectors import Selector
from covey.api.well_known import DNS_IP
from covey.ops.manifest_files import read_manifests
from tests.netpol.generated import pod
from tests.netpol.packets import check_packets, create_pod, policed_network
from tests.support.isolation import isolated
from tests.support.programs import public_manifests

_PEER, _MEMBER, _STRANGER = (f"10.244.0.{number}" for number in (2, 3, 4))
_UNLISTED_PORT = 4444


@pytest.mark.parametrize(
    "path", [p for p in public_manifests() if "kind: NetworkPolicy" in p.read_text()], ids=lambda p: p.stem
)
@isolated
async def test_it_admits_its_peers_and_refuses_a_stranger(tmp_path, path):
    """Most of these policies limit only ports, so a stranger is refused on the others."""
    objects = [with_metadata(each.obj, namespace="default") for each in read_manifests([str(path)])]
    policies = [obj for obj in objects if obj["kind"] == "NetworkPolicy"]
    templates = [obj["spec"]["template"] for obj in objects if obj["kind"] in ("StatefulSet", "Deployment")]
    for policy in policies:
        selector = Selector.from_spec(policy["spec"]["podSelector"])
        template = next(each for each in templates if selector.matches(each["metadata"]["labels"]))
        ports = {p["containerPort"] for c in template["spec"]["containers"] for p in c.get("ports", ())}
        rules = policy["spec"]["ingress"]
        listed = {port["port"]: "from" in rule for rule in rules for port in rule["ports"]}
        assert ports & listed.keys()
        (directory := tmp_path / name_of(policy)).mkdir()
        async with policed_network(directory) as network:
            places = {DNS_IP: network.router.thread}
            for ip in (_PEER, _MEMBER, _STRANGER):
                places[ip] = await network.router.attach(ip)
                labels = {} if ip == _STRANGER else template["metadata"]["labels"]
                await create_pod(network.client, pod(ip, "default", labels, []))
            for each in policies:
                await network.client.create(NETWORK_POLICIES, each)
            await network.settled()
            expected = {
                (_MEMBER, DNS_IP, "UDP", 53): True,
                (_STRANGER, _MEMBER, "TCP", _UNLISTED_PORT): False,
            }
            for port, only_for_peers in listed.items():
                expected[_PEER, _MEMBER, "TCP", port] = True
                expected[_STRANGER, _MEMBER, "TCP", port] = not only_for_peers
            await check_packets(places, expected)
