"""What covey adds to Kubernetes, with real pods and connections, served by the pods of deploy/."""

import asyncio
import json
import subprocess
from collections import Counter
from contextlib import suppress

import pytest

from covey.api.objects import Key
from covey.api.resources import LEADER_WORKER_SETS, NODES, SERVICES
from covey.api.well_known import AFFINITY, BURST, TOLERATE_UNREADY
from covey.controllers.common.sets.members import is_gated
from tests.support.command import covey
from tests.support.programs import program
from tests.support.set_manifests import lws, statefulset
from tests.upstream.node.pod_namespace import eventually_equals, pod, service, template

pytestmark = pytest.mark.timeout(400)
WEB = {"app": "web"}


@pytest.mark.parametrize(
    ("policy", "subdomains"),
    [
        ("Shared", {"x-0": "x", "x-0-1": "x", "x-1": "x", "x-1-1": "x"}),
        ("UniquePerReplica", {"x-0": "x-0", "x-0-1": "x-0", "x-1": "x-1", "x-1-1": "x-1"}),
        ("LeadersSharedWorkersDedicated", {"x-0": "x", "x-0-1": "x-0", "x-1": "x", "x-1-1": "x-1"}),
    ],
)
async def test_subdomain_policies(real, policy, subdomains):
    await real.apply(lws(size=2, policy=policy, workerTemplate=template(WEB)), export=True)
    await eventually_equals(real.ready, set(subdomains))
    services = sorted(set(subdomains.values()))
    assert await real.names(SERVICES) == set(services)
    await eventually_equals(
        lambda: real.look_up("x-0", *(("a", real.full_name(name)) for name in services)),
        [sorted(f"<{pod}>" for pod in subdomains if subdomains[pod] == name) for name in services],
    )
    call_all = "".join(f"wget -qO- {pod}.{subdomain}:8000;" for pod, subdomain in subdomains.items())
    await eventually_equals(lambda: real.sh("x-1", call_all), "".join(f"{pod}\n" for pod in subdomains))
    for leader in ("x-0", "x-1"):
        assert await real.sh(f"{leader}-1", "wget -qO- $LWS_LEADER_ADDRESS:8000") == f"{leader}\n"

    await real.kubectl("scale", "leaderworkerset/x", "--replicas=1")
    await eventually_equals(lambda: set(real.pods()), {"x-0", "x-0-1"})
    await eventually_equals(lambda: real.names(SERVICES), set(services) - {"x-1"})
    await real.client.delete(LEADER_WORKER_SETS, real.key("x"))
    await eventually_equals(real.pods, {})
    await eventually_equals(lambda: real.names(SERVICES), set())


async def test_a_group_restarts_when_a_container_dies(real):
    await real.apply(lws(replicas=1, size=2, workerTemplate=template(WEB)))
    await eventually_equals(real.ready, {"x-0", "x-0-1"})
    await eventually_equals(lambda: real.sh("x-0-1", "wget -qO- $LWS_LEADER_ADDRESS:8000"), "x-0\n")
    with suppress(AssertionError):  # the container may take the session with it
        await real.sh("x-0-1", "kill 1")
    await eventually_equals(
        lambda: (real.events.count("x-0 created"), real.events.count("x-0-1 created")), (2, 2)
    )
    await eventually_equals(lambda: real.sh("x-0-1", "wget -qO- $LWS_LEADER_ADDRESS:8000"), "x-0\n")


async def test_burst_starts_pods_in_turn_and_they_have_names_before_they_are_ready(real, embedded):
    """The exported manifests, on both kinds of cluster."""

    async def play(site):
        def started():
            return {name for name, pod in site.pods().items() if not is_gated(pod)}

        web = statefulset(replicas=5, burst="majority", serviceName="web", template=template(WEB, held=True))
        await site.apply(web, service("web", {TOLERATE_UNREADY: "true"}, clusterIP="None"), export=True)
        await eventually_equals(
            lambda: site.sh("web-0", "wget -qO- web-1.web:8000 web-2.web:8000"), "web-1\nweb-2\n"
        )
        assert (started(), site.ready()) == ({"web-0", "web-1", "web-2"}, set())
        await site.set_ready("web-1")
        await eventually_equals(lambda: site.sh("web-0", "wget -qO- web-3.web:8000"), "web-3\n")
        assert started() == {"web-0", "web-1", "web-2", "web-3"}
        for ordinal in (0, 2, 3, 4):
            await site.set_ready(f"web-{ordinal}")
        await eventually_equals(site.ready, {f"web-{ordinal}" for ordinal in range(5)})

    await asyncio.gather(play(real), play(embedded))
    assert (await real.kubectl("get", "statefulset/web", "-o=jsonpath={..schedulingGates..name}")) == BURST


async def test_burst_counts_groups(real):
    await real.apply(lws(size=2, burst="1", workerTemplate=template(WEB, held=True)), export=True)
    await real.set_ready("x-0")
    await eventually_equals(real.ready, {"x-0"})
    assert set(real.pods()) == {"x-0", "x-0-1"}
    await real.set_ready("x-0-1")
    await eventually_equals(lambda: real.sh("x-0", "wget -qO- x-1-1.x:8000"), "x-1-1\n")


async def set_up_affinity(site):
    """Returns the Service's address, once the pod `client` reaches its own version."""
    servers = [pod(name, {**WEB, "version": name[0]}) for name in ("a1", "a2", "b1")]
    client = pod("client", {"version": "a"})
    await site.apply(*servers, client, service("near", {AFFINITY: "version"}), service("plain"), export=True)
    await eventually_equals(site.ready, {"a1", "a2", "b1", "client"})
    address = (await site.client.get(SERVICES, site.key("near")))["spec"]["clusterIP"]
    await eventually_equals(lambda: responders(site, "client", "near"), {"a1": 3, "a2": 3})
    await eventually_equals(lambda: reached(site, "plain"), {"a1", "a2", "b1"})
    return address


async def reached(site, host):
    """kube-proxy chooses at random."""
    return set(await responders(site, "client", host, 60))


async def responders(site, client, host, count=6):
    """Who answered each connection, from a pod or from the node itself. The first failure ends it."""
    script = f"for n in $(seq {count}); do timeout 20 wget -qO- {host}:8000 2>&1 || break; done"
    if client:
        return Counter((await site.sh(client, script)).splitlines())
    done = subprocess.run(
        ["env", "-i", program("busybox"), "sh", "-c", script], capture_output=True, text=True
    )
    return Counter(done.stdout.splitlines())


def nft(*args):
    return subprocess.run([program("nft"), *args], capture_output=True, text=True, check=True).stdout


async def test_affinity_beside_kube_proxy(real):
    address = await set_up_affinity(real)
    assert address not in nft("list", "table", "ip", "kube-proxy")
    assert await real.sh("client", "wget -qO- near:8000/cgi-bin/client") == f"{real.addresses()['client']}\n"
    await eventually_equals(lambda: responders(real, "b1", "near"), {"b1": 6})  # back to itself

    other = (await real.client.get(SERVICES, real.key("plain")))["spec"]["clusterIP"]
    assert other not in nft("list", "table", "ip", "covey")

    await eventually_equals(lambda: responders(real, None, address), {"a1": 2, "a2": 2, "b1": 2})
    await real.client.patch(NODES, Key("", "node"), {"metadata": {"labels": {"version": "b"}}})
    await eventually_equals(lambda: responders(real, None, address), {"b1": 6})
    await real.client.patch(NODES, Key("", "node"), {"metadata": {"labels": {"version": None}}})

    await real.kubectl("label", "--overwrite", "pod/client", "version=b")
    await eventually_equals(lambda: responders(real, "client", "near"), {"b1": 6})
    await real.kubectl("delete", "pod/b1")
    await eventually_equals(lambda: responders(real, "client", "near"), {"a1": 3, "a2": 3})
    await real.kubectl("delete", "pod/a1", "pod/a2")
    refused = {f"wget: can't connect to remote host ({address}): Connection refused": 1}
    for client in ("client", None):
        await eventually_equals(lambda client=client: responders(real, client, address), refused)


async def test_exported_affinity_on_the_embedded_cluster(embedded):
    await set_up_affinity(embedded)
    assert await responders(embedded, "b1", "near") == {"b1": 6}


async def run_proxy(site, wanted):
    def kubectl(*args):
        return site.served.kubectl("-n", "covey-system", *args)

    async def readiness():
        each = "-o=jsonpath={range .items[*]}<{.status.containerStatuses[0].ready}>{end}"
        return (await kubectl("get", "pods", "-l=app.kubernetes.io/name=covey-proxy", each)).stdout

    patch = {"spec": {"template": {"spec": {"nodeSelector": {"absent": None if wanted else "label"}}}}}
    await kubectl("patch", "daemonset/covey-proxy", "-p", json.dumps(patch))
    await eventually_equals(readiness, "<true>" if wanted else "")


async def test_the_proxys_rules_stay_until_cleanup(real):
    address = await set_up_affinity(real)
    try:
        await run_proxy(real, False)
        await real.kubectl("label", "--overwrite", "pod/client", "version=b")
        assert await responders(real, "client", "near") == {"a1": 3, "a2": 3}

        call = f"timeout 20 wget -qO- {address}:8000 || echo failed; echo > /tmp/called; usleep 20000"
        calling = asyncio.create_task(real.sh("client", f"until [ -e /tmp/stop ]; do {call}; done"))
        await eventually_equals(lambda: real.sh("client", "ls /tmp/called"), "/tmp/called\n")
        await run_proxy(real, True)
        await real.sh("client", "touch /tmp/stop")
        assert set((await calling).splitlines()) <= {"a1", "a2", "b1"}  # none failed
        assert await responders(real, "client", "near") == {"b1": 6}

        await run_proxy(real, False)
        for _ in range(2):
            covey("proxy", "--cleanup")
        assert "covey" not in nft("list", "tables")
        assert await reached(real, "plain") == {"a1", "a2", "b1"}
    finally:
        await run_proxy(real, True)
    assert await responders(real, "client", "near") == {"b1": 6}
