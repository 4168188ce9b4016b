"""Each short cut, with `strict` and without."""

import time

import dns.message
import pytest

from covey import Cluster
from covey.api.objects import condition_of, has_condition
from tests.e2e.pods.namespace import PodNamespace, claim, core_object, exec_action, pod, sh
from tests.support.waiting import until

ASK = """
import socket, sys
udp = socket.socket(type=socket.SOCK_DGRAM)
udp.sendto(sys.stdin.buffer.read(), (open("/etc/resolv.conf").read().split("nameserver")[1].split()[0], 53))
sys.stdout.buffer.write(udp.recv(512))
"""


@pytest.fixture(scope="module", params=[False, True], ids=["quick", "strict"])
def strict(request):
    return request.param


@pytest.fixture(scope="module")
def cluster(strict):
    with Cluster(offline=True, fast_probes=True, zones=2, nodes=3, strict=strict) as cluster:
        yield cluster


@pytest.fixture
def ns(cluster, request):
    name = request.function.__name__[-30:].replace("_", "-").strip("-")
    cluster.apply(core_object("Namespace", name))
    return PodNamespace(cluster, name)


def test_a_pid_1_that_ignores_sigterm(ns, strict):
    held = pod(sh(), terminationGracePeriodSeconds=2)
    held["metadata"]["finalizers"] = ["example.com/hold"]
    ns.start(held)
    ns.delete()
    assert until(lambda: ns.status("state", "terminated", "exitCode")) == (137 if strict else 143)
    assert until(lambda: ns.events("StopSignalIgnored"))


def test_probes_keep_their_periods(ns, strict):
    third_try = exec_action("echo >>/tmp/tries; [ $(wc -l </tmp/tries) -ge 3 ] && date +%s.%N >>/tmp/passed")
    began = time.time()
    ns.start(pod(sh(readinessProbe=third_try | {"periodSeconds": 1 if strict else 600})))
    assert not strict or float(ns.sh("head -1 /tmp/passed")) - began >= 2


def test_how_long_dns_answers_last(ns, strict):
    ns.start(pod(sh()))

    def ask(name):
        query = dns.message.make_query(f"{name}.default.svc.cluster.local", "A").to_wire()
        return dns.message.from_wire(ns.exec("python3", "-c", ASK, input=query, text=False).stdout)

    (soa,) = ask("missing").authority
    assert {ask("kubernetes").answer[0].ttl, soa.ttl, soa[0].minimum} == {30 if strict else 0}


def test_a_claim_and_its_zone(ns, strict):
    def on(node):
        volumes = [{"name": "d", "persistentVolumeClaim": {"claimName": "data"}}]
        return pod(sh(), name=node, volumes=volumes, nodeSelector={"kubernetes.io/hostname": node})

    ns.start(claim("data"), on("node-0"))
    until(lambda: "node-0" in ns.get("pvc/data")["metadata"].get("annotations", {}).values())
    ns.apply(on("node-1"))
    scheduled = until(lambda: condition_of(ns.get("node-1"), "PodScheduled"))
    assert has_condition(ns.get("node-1"), "PodScheduled") != strict
    assert ("1 node(s) didn't match PersistentVolume's node affinity" in str(scheduled)) == strict
    ns.start(on("node-2"))
