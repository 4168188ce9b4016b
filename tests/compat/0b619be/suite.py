"""A user's pytest suite, written against 0b619be. Never change it to make it pass."""

import pytest

import covey

pytestmark = pytest.mark.covey(simulate=True, offline=True, nodes=5)
POD = {
    "apiVersion": "v1",
    "kind": "Pod",
    "metadata": {"name": "stuck"},
    "spec": {"nodeSelector": {"absent": "label"}, "containers": [{"name": "app", "image": "host"}]},
}


def test_the_marker_gives_the_arguments(covey_cluster):
    assert isinstance(covey_cluster, covey.Cluster)
    assert len(covey_cluster.list("nodes")) == 5
    covey_cluster.apply(POD)
    with pytest.raises(TimeoutError, match="stuck") as caught:
        covey_cluster.wait(timeout=0.1)
    assert isinstance(caught.value, covey.Cluster.Error)


@pytest.mark.covey(nodes=1)
def test_the_nearest_marker_wins_and_the_cluster_is_fresh(covey_cluster):
    assert len(covey_cluster.list("nodes")) == 1
    assert covey_cluster.list("pods") == []
