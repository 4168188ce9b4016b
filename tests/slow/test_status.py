from covey import Cluster
from tests.e2e.pods.namespace import claim, core_object
from tests.support.command import covey


def test_status_lists_policies_and_unbound_claims():
    policy = core_object("NetworkPolicy", "deny", apiVersion="networking.k8s.io/v1", spec={"podSelector": {}})
    with Cluster(offline=True) as cluster:
        cluster.apply(policy, claim("unused"))
        lines = covey("status", "--dir", cluster.dir).stdout.splitlines()
    assert lines[-3:] == ["network policies: deny", "", "claims with no volume yet: unused"]
