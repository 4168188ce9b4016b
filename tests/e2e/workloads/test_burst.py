"""A quorum whose readiness needs its peers."""

from covey.api.objects import name_of
from covey.api.pods import container_statuses, is_ready
from tests.e2e.workloads.examples import example
from tests.support.waiting import until


def test_a_majority_starts_together(cluster, namespace):
    cluster.apply(example("burst"), namespace=namespace)
    cluster.wait(namespace=namespace)
    assert list(map(is_ready, cluster.list("pods", namespace=namespace))) == [True] * 3


def test_a_quorum_forms_while_pod_0_crash_loops(cluster, namespace):
    cluster.apply(example("burst").replace("value: nobody", "value: quorum-0"), namespace=namespace)

    def ready():
        return [name_of(pod) for pod in cluster.list("pods", namespace=namespace) if is_ready(pod)]

    until(lambda: ready() == ["quorum-1", "quorum-2"])
    until(lambda: container_statuses(cluster.get("quorum-0", namespace=namespace))[0]["restartCount"])


def test_without_burst_the_first_member_waits_for_ever(cluster, namespace):
    cluster.apply(example("burst").replace("covey/burst: majority", "covey/burst: '1'"), namespace=namespace)
    until(lambda: "503" in cluster.why("statefulset/quorum", namespace=namespace))
    assert "cannot start until quorum-0 is available" in cluster.why(
        "statefulset/quorum", namespace=namespace
    )
    assert list(map(name_of, cluster.list("pods", namespace=namespace))) == ["quorum-0"]
