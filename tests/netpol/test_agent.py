"""The agent and the kernel, with real packets."""

import socket

import pytest
from hypothesis import Phase, given, settings

from covey.api.errors import Unavailable
from covey.api.objects import Key, key_of, labels_of, with_metadata
from covey.api.resources import NAMESPACES, NETWORK_POLICIES, PODS
from covey.api.well_known import COMMAND_IP, DNS_IP, ROUTER_IP
from tests.netpol import generated
from tests.netpol.packets import add_policy, check_packets, create_pod, policed_network
from tests.proxy.network_fixture import exchange, serve_name, wrap_nft
from tests.support.isolation import add_host_address, isolated
from tests.support.manifests import namespace
from tests.support.network_objects import key

A, B, C = (f"10.244.0.{number}" for number in (2, 3, 4))


def app(name):
    return {"matchLabels": {"app": name}}


async def three_pods(network):
    for number, name in enumerate("abc", 2):
        await network.pod(name, number, {"app": name})
    return dict(zip((A, B, C), network.networks.values(), strict=True))


async def reach(places, *, allowed=(), denied=(), port=80):
    pairs = dict.fromkeys(allowed, True) | dict.fromkeys(denied, False)
    await check_packets(places, {(*pair, "TCP", port): passes for pair, passes in pairs.items()})


async def relabel(client, resource, name, labels):
    await client.update(resource, with_metadata(await client.get(resource, name), labels=labels))


@pytest.fixture
def sample():
    drawn = []

    @settings(max_examples=25, phases=[Phase.generate])
    @given(generated.policies, generated.namespaces, generated.pods, generated.pods)
    def draw(policies, namespaces, pods, others):
        drawn.append((policies, namespaces, pods, list(map(labels_of, others))))

    draw()
    return drawn


@isolated
async def test_packets_agree_with_a_plain_evaluator(tmp_path, sample):
    async with policed_network(tmp_path) as network:
        client, outcomes = network.client, []
        await client.create(NAMESPACES, namespace("other"))
        places = {ip: await network.router.attach(ip) for ip in generated.IPS}
        places[DNS_IP] = network.router.thread

        async def check(policies, namespaces, pods):
            await network.settled()
            expected = {
                (one["status"]["podIP"], other["status"]["podIP"], *port): not generated.denying(
                    policies, namespaces, one, other, *port
                )
                for one, other, *port in generated.connections(pods)
            }
            await check_packets(places, expected)
            outcomes.extend(expected.values())

        before = {name: {} for name in generated.NAMESPACES}
        for policies, namespaces, pods, new_labels in sample:
            for pod in pods:
                await create_pod(client, pod)
            for policy in policies:
                await client.create(NETWORK_POLICIES, policy)
            await check(policies, before, pods)
            for name, labels in (before := namespaces).items():
                await relabel(client, NAMESPACES, Key("", name), labels)
            await check(policies, namespaces, pods)
            pods = [with_metadata(pod, labels=labels) for pod, labels in zip(pods, new_labels, strict=True)]
            for pod in pods:
                await relabel(client, PODS, key_of(pod), labels_of(pod))
            await check(policies, namespaces, pods)
            for ip in generated.IPS:
                places[ip].close()
            for resource, obj in (*((PODS, p) for p in pods), *((NETWORK_POLICIES, p) for p in policies)):
                await client.delete(resource, key_of(obj), grace=0)
            places |= {ip: await network.router.attach(ip) for ip in generated.IPS}
        assert 0.1 < sum(outcomes) / len(outcomes) < 0.9


@isolated
async def test_a_connection_is_judged_after_its_service_and_outlives_a_new_policy(tmp_path):
    async with policed_network(tmp_path) as network:
        places = await three_pods(network)
        service = await network.service("a", {"app": "a"}, [{"port": 8000, "targetPort": 80}])
        earlier = await network.connect("c", service, 8000)
        only = {"ports": [{"port": 80}]}
        await add_policy(
            network, "a", podSelector=app("a"), ingress=[{"from": [{"podSelector": app("b")}]} | only]
        )
        await add_policy(
            network, "b", podSelector=app("b"), egress=[{"to": [{"podSelector": app("a")}]} | only]
        )
        await reach(places, allowed=[(B, service), (A, service)], denied=[(C, service)], port=8000)
        assert await exchange(earlier) == ["a", C]


@isolated
async def test_the_node_passes_and_the_last_policy_takes_the_table_with_it(tmp_path):
    async with policed_network(tmp_path) as network:
        places = await three_pods(network)
        places |= {ROUTER_IP: network.router.thread, COMMAND_IP: await network.router.attach(COMMAND_IP)}
        assert "covey_policy" not in await network.nft("list tables")
        await add_policy(network, "none", policyTypes=["Ingress", "Egress"])
        await reach(places, allowed=[(ROUTER_IP, A), (COMMAND_IP, A), (A, COMMAND_IP)], denied=[(A, B)])
        await network.client.delete(NETWORK_POLICIES, key("none"))
        await network.settled()
        await reach(places, allowed=[(A, B)])
        assert "covey_policy" not in await network.nft("list tables")


@pytest.mark.parametrize("tproxy", [True, False])
@isolated
async def test_egress_from_the_cluster_is_judged_by_its_real_destination(tmp_path, tproxy):
    """The "host" is the test's own empty network."""
    inside, excepted = "192.0.2.1", "192.0.2.9"
    for ip in (inside, excepted):
        add_host_address(ip)
    await serve_name("outside", socket.socket(), socket.socket(type=socket.SOCK_DGRAM))
    wrap_nft(tmp_path, "false" if tproxy else 'echo "$script" | grep -q tproxy')
    async with policed_network(tmp_path, egress=True) as network:
        places = await three_pods(network)
        block = {"cidr": "192.0.2.0/24", "except": ["192.0.2.8/29"]}
        rule = {"to": [{"ipBlock": block}], "ports": [{"port": 80}]}
        await add_policy(network, "a", podSelector=app("a"), egress=[rule])
        await reach(places, allowed=[(A, inside), (B, excepted)], denied=[(A, excepted)])
        assert (await network.ask("a", inside))[0] == "outside"


@isolated
async def test_a_pod_deleted_by_force_stays_isolated_until_its_network_closes(tmp_path):
    async with policed_network(tmp_path) as network:
        places = await three_pods(network)
        await add_policy(network, "a", podSelector=app("a"), policyTypes=["Egress"])
        await network.client.delete(PODS, key("a"), grace=0)
        await network.settled()
        await reach(places, allowed=[(C, B)], denied=[(A, B)])
        places[A].close()
        await network.settled()
        assert A not in await network.nft("list ruleset ip")


@isolated
async def test_a_failed_update_keeps_the_old_rules_and_is_reported_until_it_succeeds(tmp_path):
    broken = tmp_path / "broken"
    wrap_nft(tmp_path, f'[ -e {broken} ] && echo "$script" | grep -q "chain judge"')
    async with policed_network(tmp_path) as network:
        places = await three_pods(network)
        await add_policy(network, "a", podSelector=app("a"))
        broken.touch()
        with pytest.raises(Unavailable, match=r"rules of NetworkPolicies.*out of order"):
            await add_policy(network, "b", podSelector=app("b"))
        await reach(places, allowed=[(C, B)], denied=[(C, A)])
        broken.unlink()
        await relabel(network.client, PODS, key("c"), {})
        await network.settled()
        await reach(places, allowed=[(A, C)], denied=[(C, A), (C, B)])


@isolated
async def test_more_rules_than_one_transaction_holds(tmp_path):
    async with policed_network(tmp_path) as network:
        places = await three_pods(network)
        peers = [{"podSelector": app(f"p{number}")} for number in range(700)]
        blocks = [{"ipBlock": {"cidr": f"11.{n // 250}.{n % 250}.0/25"}} for n in range(5000)]
        ports = [{"port": 1000 + 3 * number, "endPort": 1001 + 3 * number} for number in range(3000)]
        rules = [
            {"from": [*peers, *blocks, {"podSelector": app("b")}], "ports": [{"port": 80}, {"port": "web"}]},
            {"from": [{"podSelector": app("c")}], "ports": ports},
        ]
        await add_policy(network, "a", podSelector=app("a"), ingress=rules)
        await reach(places, allowed=[(B, A)], denied=[(C, A)])
        await reach(places, allowed=[(C, A)], denied=[(B, A)], port=9998)
