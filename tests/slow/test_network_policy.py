import json
import os

import pytest

from covey import Cluster
from tests.netpol.generated import policy
from tests.proxy.network_fixture import wrap_nft
from tests.support.command import covey
from tests.support.manifests import SERVE, pod, probe, service, stateful_set
from tests.support.waiting import until

_CONNECT = """
import socket, sys
try:
    socket.create_connection((sys.argv[1], 8080), 1)
    print("open")
except TimeoutError:
    print("dropped")
"""
_DB, _FRIEND = ({"matchLabels": {"app": name}} for name in ("db", "friend"))
_TO_DNS = {
    "to": [
        {
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "kube-system"}},
            "podSelector": {"matchLabels": {"k8s-app": "kube-dns"}},
        }
    ],
    "ports": [{"port": 53, "protocol": "UDP"}, {"port": 53}],
}
_MANIFESTS = (
    service("db"),
    stateful_set(
        "db",
        2,
        SERVE,
        ports=[{"name": "web", "containerPort": 8080}],
        readinessProbe=probe(tcpSocket={"port": 8080}),
    ),
    pod("client"),
)
_ONLY_FRIENDS = policy(
    "db", {"podSelector": _DB, "ingress": [{"from": [{"podSelector": _FRIEND}], "ports": [{"port": "web"}]}]}
)


def connect(cluster, source, address):
    return cluster.exec(source, "python3", "-c", _CONNECT, address).stdout.strip()


def route(cluster, *arguments):
    return covey("route", f"--dir={cluster.dir}", "client", "db", *arguments).stdout


def test_policies_are_enforced_explained_and_can_be_turned_off(tmp_path):
    with Cluster(tmp_path, offline=True) as cluster:
        cluster.apply(_ONLY_FRIENDS, *_MANIFESTS)
        cluster.wait()  # so probes pass
        assert connect(cluster, "client", "db") == "dropped"
        cause = "denied by the ingress rules of NetworkPolicy default/db"
        assert cause in route(cluster)
        assert json.loads(route(cluster, "-ojson"))["ports"][0]["endpoints"][0]["denied_by"] == ["default/db"]
        assert f"port 8080/TCP of db-1 are {cause}" in cluster.why("db-0")
        assert f"from client, db-1 to port 8080/TCP of db-0 are {cause}" in cluster.why("service/db")
        assert "limits the ingress of db-0, db-1" in cluster.why("networkpolicy/db")

        cluster.apply(pod("client", labels={"app": "friend"}))
        cluster.wait()
        assert connect(cluster, "client", "db") == "open"
        assert "denied" not in route(cluster)

        cluster.apply(policy("out", {"podSelector": _FRIEND, "egress": [{"to": [{"podSelector": _DB}]}]}))
        assert "DNS queries are denied by the egress rules of NetworkPolicy default/out" in cluster.why(
            "client"
        )
        cluster.apply(policy("dns", {"podSelector": _FRIEND, "egress": [_TO_DNS]}))
        cluster.wait()
        assert "DNS queries" not in cluster.why("client")
        assert connect(cluster, "client", "db") == "open"
        cluster.apply(pod("client"))
    with Cluster(tmp_path, network_policy=False) as cluster:
        cluster.wait()
        assert connect(cluster, "client", "db") == "open"
        assert "denied" not in route(cluster)
        assert "is not enforced" in cluster.why("networkpolicy/db")
    with Cluster(tmp_path, network_policy=True) as cluster:
        cluster.wait()
        assert connect(cluster, "client", "db") == "dropped"
        assert cause in route(cluster)


def test_a_pod_waits_for_the_first_policy_and_its_first_packet_meets_it(tmp_path, monkeypatch):
    broken = tmp_path / "broken"
    broken.touch()
    monkeypatch.setenv("PATH", os.environ["PATH"])  # so that it is put back
    wrap_nft(tmp_path, f'[ -e {broken} ] && echo "$script" | grep -q covey_policy')
    with Cluster(offline=True) as cluster:
        cluster.apply(*_MANIFESTS)
        cluster.wait()
        address = cluster.get("pod/db-0")["status"]["podIP"]
        early = pod(
            "early", ["python3", "-c", _CONNECT, address], {"app": "friend"}, {"restartPolicy": "Never"}
        )
        with pytest.raises(Cluster.Error, match="out of order"):
            cluster.apply(policy("none", {"podSelector": _FRIEND, "policyTypes": ["Egress"]}), early)
        until(lambda: "cannot write the rules of NetworkPolicies" in cluster.why("early"))
        assert cluster.get("pod/early")["status"]["phase"] == "Pending"
        broken.unlink()
        assert until(lambda: cluster.get("pod/early")["status"]["phase"] == "Succeeded")
        assert cluster.logs("early") == "dropped\n"
