from ipaddress import IPv4Address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from covey.api.cluster_state import ClusterState
from covey.api.resources import NAMESPACES, NETWORK_POLICIES
from covey.netpol.hosts import DNS, Host
from covey.netpol.nft_script import build_table
from covey.netpol.policy import read_policy
from covey.netpol.set_index import SetIndex
from covey.netpol.verdict import PolicyEvaluator
from tests.netpol import generated
from tests.netpol.generated import DNS_POD, policy


def evaluator(policies, namespaces):
    objects = [{"metadata": {"name": name, "labels": labels}} for name, labels in namespaces.items()]
    return PolicyEvaluator(ClusterState({NETWORK_POLICIES: policies, NAMESPACES: objects}, 0))


@given(generated.policies, generated.namespaces, generated.pods)
def test_verdicts_agree_with_a_plain_evaluator(policies, namespaces, pods):
    ours = evaluator(policies, namespaces)
    for source, destination, *port in generated.connections(pods):
        denial = ours.denial(Host.of(source), DNS if destination is DNS_POD else Host.of(destination), *port)
        named = [key.name for key in denial.policies] if denial else []
        assert named == generated.denying(policies, namespaces, source, destination, *port)


_HOST = st.builds(
    Host, st.sampled_from(generated.IPS), st.sampled_from(generated.NAMESPACES), generated.labels
)


@given(
    generated.policies,
    generated.namespaces,
    st.lists(st.lists(st.tuples(st.sampled_from("pqr"), st.none() | _HOST), max_size=4), max_size=4),
)
def test_changes_to_sets_add_up_to_a_scan(policies, namespaces, batches):
    index, hosts, kernel = SetIndex(map(read_policy, policies)), {}, set()
    for batch in batches:
        for uid, host in batch:
            hosts[uid] = host
            index.update(uid, host, namespaces)
        for element, added in index.take_changes().items():
            assert (element in kernel) != added
            kernel ^= {element}
        assert {element for element in kernel if element[0].startswith("pods")} == {
            (name, IPv4Address(host.ip).packed)
            for pods, name in index.pod_sets.items()
            for host in hosts.values()
            if host and pods.contains(host, namespaces)
        }


@pytest.mark.parametrize(
    "rule",
    [
        {"from": [{"ipBlock": {"cidr": "10.0.0.0/8 accept; flush ruleset"}}]},
        {"from": [{"ipBlock": {"cidr": "10.0.0.0/8", "except": ["none"]}}]},
        {"from": [{"ipBlock": {}}, {}]},
        {"from": [{"podSelector": {"matchExpressions": [{"key": "a", "operator": "Is"}]}}]},
        {"ports": [{"protocol": "tcp dport 1 accept #"}]},
        {"ports": [{"port": 80, "endPort": 70_000}, {"port": -1}, {"port": 80, "endPort": 79}]},
    ],
)
def test_nonsense_that_an_older_covey_stored_allows_nothing(rule):
    stored = policy("old", {"ingress": [rule]})
    one, other = (Host(ip, "default") for ip in generated.IPS[:2])
    assert evaluator([stored], {}).denial(one, other, "TCP", 80)
    read = [read_policy(stored)]
    assert "return" not in "".join(build_table("t", read, SetIndex(read)))


def test_no_selector_matches_a_pod_on_the_hosts_network():
    one, other = (generated.pod(ip, "default", {}, []) for ip in generated.IPS[:2])
    other["spec"]["hostNetwork"] = True
    judge = evaluator([policy("own", {"ingress": [{"from": [{"podSelector": {}}]}]})], {})
    assert not judge.denial(Host.of(one), Host.of(other), "TCP", 80)
    assert judge.denial(Host.of(other), Host.of(one), "TCP", 80)
