"""A user's pytest suite, written against 8c4878a. Never change it to make it pass.

Run it with --covey-inside.
"""

import socket

import pytest

SERVICE = {
    "apiVersion": "v1",
    "kind": "Service",
    "metadata": {"name": "db"},
    "spec": {"ports": [{"port": 1}]},
}


@pytest.fixture(scope="session")
def covey_arguments():
    return {"offline": True, "nodes": 2}


def test_the_session_has_a_cluster(covey_session_cluster):
    assert len(covey_session_cluster.list("nodes")) == 2


def test_the_module_has_another(covey_module_cluster, covey_session_cluster):
    assert covey_module_cluster.dir != covey_session_cluster.dir
    covey_module_cluster.apply(SERVICE)


def test_it_is_shared_and_its_names_resolve(covey_module_cluster):
    assert socket.gethostbyname("db") == covey_module_cluster.get("service/db")["spec"]["clusterIP"]


@pytest.mark.covey(zones=1)
def test_the_marker_adds_to_the_arguments(covey_cluster):
    zones = [
        node["metadata"]["labels"]["topology.kubernetes.io/zone"] for node in covey_cluster.list("nodes")
    ]
    assert zones == ["zone-a", "zone-a"]
