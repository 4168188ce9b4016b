"""DNS as a pod's own resolver sees it."""

from covey.api.endpointslices import endpoints_of
from tests.e2e.network.peer_pods import manifest, peer, peer_spec, service
from tests.support.waiting import until


def stateful_set(replicas):
    template = {"metadata": {"labels": {"app": "web"}}, "spec": peer_spec()}
    template["spec"]["containers"][0]["env"] = [
        {"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
        {"name": "OWN_NAME", "value": "$(POD).web"},  # too short for /etc/hosts, so DNS must answer
    ]
    spec = {
        "serviceName": "web",
        "replicas": replicas,
        "selector": {"matchLabels": {"app": "web"}},
        "template": template,
    }
    return {**manifest("StatefulSet", "web", spec=spec), "apiVersion": "apps/v1"}


def test_a_name_resolves_once_it_is_listed_however_often_it_has_failed(net):
    def listed():
        slices = net.cluster.list("endpointslice", "kubernetes.io/service-name=web", namespace=net.namespace)
        return [e["addresses"] for s in slices for e in endpoints_of(s) if e["hostname"] == "web-3"]

    net.apply(
        service("web", clusterIP="None", publishNotReadyAddresses=True), service("a-front"), stateful_set(1)
    )
    net.wait_until_ready("web-0")
    net.inside("web-0", "keep_asking('web-3.web')")
    until(lambda: net.inside("web-0", "held.get('failures')"))
    net.apply(stateful_set(4))
    (addresses,) = until(listed)
    assert net.inside("web-0", "addresses('web-3.web')") == addresses

    net.wait_until_ready("web-3")
    stable = f"web-3.web.{net.namespace}.svc.cluster.local"
    assert net.inside("web-3", "[own_addresses_at_start, addresses('web-3')]") == [[net.ip("web-3")]] * 2
    assert net.inside("web-0", f"socket.gethostbyaddr({addresses[0]!r})[0]") == stable
    assert net.inside("web-0", f"addresses('WEB-3.Web.{net.namespace}')") == addresses


def test_getaddrinfo_gives_all_hundred_addresses_even_through_an_alias(net):
    ips = sorted(f"10.1.0.{n}" for n in range(1, 101))
    target = f"many.{net.namespace}.svc.cluster.local"
    net.apply(
        manifest("Service", "many", spec={"clusterIP": "None"}),
        manifest("Endpoints", "many", subsets=[{"addresses": [{"ip": ip} for ip in ips]}]),
        manifest("Service", "alias", spec={"type": "ExternalName", "externalName": target}),
    )
    net.start(peer("client"))
    assert net.inside("client", "[addresses('many'), addresses('alias')]") == [ips, ips]
