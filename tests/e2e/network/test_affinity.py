"""Where real connections from real pods land."""

import json
from collections import Counter

import pytest

from covey.api.well_known import AFFINITY, AFFINITY_MIN_ENDPOINTS, HOSTNAME, ZONE
from tests.e2e.network.peer_pods import manifest, peer, service, talk
from tests.support.command import covey
from tests.support.waiting import until


def evenly(pods, times=12):
    return dict.fromkeys(pods.split(), times // len(pods.split()))


@pytest.fixture(scope="module")
def web(shared_net):
    """Tests that change it put it back."""
    shared_net.start(
        peer("a", 0, app="web", version="1", tenant="x"),
        peer("b", 2, app="web", version="1", tenant="y"),
        peer("c", 1, app="web", version="2", tenant="y"),
        peer("client", 0, version="1", tenant="x", colour="red"),
        peer("remote", 3, version="2", tenant="z"),
    )
    return shared_net


@pytest.mark.parametrize(
    ("name", "annotations", "spec", "source", "lands"),
    [
        ("plain", {}, {}, "client", "a b c"),
        ("full", {AFFINITY: "version,tenant"}, {}, "client", "a"),
        ("partial", {AFFINITY: "version,tenant"}, {}, "remote", "c"),
        ("tie", {AFFINITY: "version"}, {}, "client", "a b"),
        ("no-match", {AFFINITY: "tenant"}, {}, "remote", "a b c"),
        ("missing", {AFFINITY: "colour,shape"}, {}, "client", "a b c"),
        ("minimum", {AFFINITY: "version,tenant", AFFINITY_MIN_ENDPOINTS: "2"}, {}, "client", "a b"),
        ("node-labels", {AFFINITY: f"{HOSTNAME},{ZONE}"}, {}, "remote", "c"),
        ("zone", {}, {"trafficDistribution": "PreferClose"}, "client", "a b"),
        ("node", {}, {"trafficDistribution": "PreferSameNode"}, "client", "a"),
        ("node-then-zone", {}, {"trafficDistribution": "PreferSameNode"}, "remote", "c"),
        ("local", {AFFINITY: "version"}, {"internalTrafficPolicy": "Local"}, "client", "a"),
        ("nothing-local", {}, {"internalTrafficPolicy": "Local"}, "remote", "refused"),
        ("nobody", {}, {"selector": {"app": "none"}}, "client", "refused"),
    ],
)
def test_where_connections_land(web, name, annotations, spec, source, lands):
    web.apply(service(name, annotations, **spec))
    assert web.count_backends(source, name, 12) == evenly(lands)


def test_the_annotation_wins_over_traffic_distribution(web):
    with pytest.warns(UserWarning, match="trafficDistribution"):
        web.apply(service("both", {AFFINITY: "tenant"}, trafficDistribution="PreferSameNode"))
    assert web.count_backends("b", "both", 12) == evenly("b c")


def test_the_clients_address_is_kept_unless_it_reaches_itself(web):
    web.apply(service("own", {AFFINITY: "version,tenant"}))
    assert web.inside("client", "ask('own')") == f"a {web.ip('client')}"
    assert web.inside("a", "ask('own')") == "a 169.254.1.1"
    assert (
        web.inside("client", "hold('own', socket.SOCK_DGRAM) or say(held['socket'])")
        == f"a {web.ip('client')}"
    )


def test_failover_and_return(web):
    web.apply(service("tiers", {AFFINITY: "version,tenant"}))
    web.apply(service("sticky", {AFFINITY: "version,tenant"}, sessionAffinity="ClientIP"))
    web.inside("client", "hold('tiers')")
    for name in ("tiers", "sticky"):
        assert web.count_backends("client", name) == {"a": 6}
    web.set_ready("a", False)
    for name in ("tiers", "sticky"):
        assert web.count_backends("client", name) == {"b": 6}
    assert web.inside("client", "say(held['socket'])").startswith("a ")  # TCP may drain
    web.set_ready("a", True)
    for name in ("tiers", "sticky"):
        assert web.count_backends("client", name) == {"a": 6}


def test_each_client_sticks_to_its_own_endpoint(web):
    web.apply(service("by-client", sessionAffinity="ClientIP"))
    first, second = web.count_backends("client", "by-client"), web.count_backends("remote", "by-client")
    assert len(first) == len(second) == 1
    assert first != second


def test_relabelling_moves_new_connections_and_leaves_established_ones(web):
    web.apply(service("labels", {AFFINITY: "tenant,rack"}))
    web.inside("client", "hold('labels')")
    web.apply(peer("client", 0, version="1", tenant="y", colour="red"))
    assert web.count_backends("client", "labels") == {"b": 3, "c": 3}
    web.apply(peer("c", 1, app="web", version="2", tenant="z"))
    assert web.count_backends("client", "labels") == {"b": 6}
    web.apply(peer("c", 1, app="web", version="2", tenant="y"))
    web.apply(manifest("Node", "node-0", {"rack": "1"}), manifest("Node", "node-1", {"rack": "1"}))
    assert web.count_backends("client", "labels") == {"c": 6}
    assert web.inside("client", "say(held['socket'])").startswith("a ")
    web.apply(peer("client", 0, version="1", tenant="x", colour="red"))


def test_a_service_without_a_selector(web):
    subsets = [{"addresses": [{"ip": web.ip(pod)} for pod in "bc"], "ports": [{"name": "tcp", "port": 8000}]}]
    web.apply(service("manual", {AFFINITY: "version"}, selector=None))
    web.apply(manifest("Endpoints", "manual", subsets=subsets))
    assert web.count_backends("client", "manual") == {"b": 6}


def test_route_shows_the_same_choice(web):
    web.apply(service("shown", {AFFINITY: "version,tenant"}))
    lines = web.covey("route", "client", "shown").stdout.splitlines()
    assert lines[0] == "client has version=1, tenant=x"
    assert lines[2].endswith(":80/TCP) goes to 1 of 3 endpoints")
    assert [line.split() for line in lines[4:7]] == [
        ["*", "a", f"{web.ip('a')}:8000", "node-0", "2", "version,tenant"],
        ["b", f"{web.ip('b')}:8000", "node-2", "1", "lower", "score"],
        ["c", f"{web.ip('c')}:8000", "node-1", "0", "lower", "score"],
    ]
    found = json.loads(web.covey("route", "remote", f"shown.{web.namespace}", "-o", "json").stdout)
    assert {e["pod"] for e in found["ports"][0]["endpoints"] if e["chosen"]} == {
        *web.count_backends("remote", "shown")
    }
    web.apply(service("headless", clusterIP="None"))
    refused = web.covey("route", "client", "headless")
    assert (refused.returncode, "is headless" in refused.stderr) == (1, True)


def test_the_ways_in(web):
    web.apply(service("way-in", type="LoadBalancer"))
    with web.cluster.forward("service/way-in", 80, namespace=web.namespace) as address:
        assert Counter(talk(address).split()[0] for _ in range(6)) == evenly("a b c", 6)
    (ingress,) = until(lambda: web.get("service/way-in")["status"]["loadBalancer"].get("ingress"))
    address = f"{ingress['ip']}:{web.get('service/way-in')['spec']['ports'][0]['nodePort']}"
    assert Counter(talk(address).split()[0] for _ in range(6)) == evenly("a b c", 6)
    for name, port, problem in (
        ("service/way-in", 81, "no TCP port 81; it has 80"),
        ("endpoints/way-in", 80, "a pod, a workload or a service"),
    ):
        with (
            pytest.raises(web.cluster.Error, match=problem),
            web.cluster.forward(name, port, namespace=web.namespace),
        ):
            pass


def test_status_shows_where_a_node_port_listens_whatever_nodes_are_applied(web):
    web.apply(service("door", type="NodePort"), manifest("Node", "accelerator", spec={"unschedulable": True}))
    until(lambda: web.get("node/accelerator")["status"].get("addresses"))
    services = json.loads(covey("status", "--dir", web.cluster.dir, "-o", "json").stdout)["services"]
    web.delete("node/accelerator")
    (door,) = (each for each in services if each["name"] == "door")
    assert door["hostAddresses"][0].startswith("127.")
    assert talk(door["hostAddresses"][0]).split()[0] in {"a", "b", "c"}


def test_a_terminating_endpoint_serves_only_as_the_last_resort(net):
    net.start(peer("client"), peer("old", env={"LINGER": "1"}, app="web"))
    net.apply(service("web"))
    net.delete("old")
    net.apply(service("web"))
    assert net.count_backends("client", "web") == {"old": 6}
    net.start(peer("new", app="web"))
    assert net.count_backends("client", "web") == {"new": 6}
    net.delete("old", force=True)


def test_one_udp_socket_follows_its_service_from_no_pod_to_a_pod_to_the_next(net):
    net.apply(service("web"))
    net.start(peer("client"))
    assert net.inside("client", "hold('web', socket.SOCK_DGRAM) or say(held['socket'])") == "refused -"
    for name in ("first", "second"):
        net.start(peer(name, app="web"))
        assert net.inside("client", "say(held['socket'])").startswith(f"{name} ")
        net.delete(name)
