"""The affinity examples do what their comments say."""

from tests.support.programs import ROOT
from tests.support.waiting import until


def start(net, name):
    net.apply(ROOT / "examples" / name / f"{name}.yaml")
    net.cluster.wait(namespace=net.namespace)


def settles_on(net, pod, *servers):
    def answered_by():
        return {line.split()[-1] for line in net.cluster.logs(pod, namespace=net.namespace).splitlines()[-2:]}

    until(lambda: answered_by() == set(servers))


def test_same_node_then_same_zone_then_anywhere(net):
    start(net, "nearest-endpoint")
    for nearest in ("same-node", "same-zone", "other-zone"):
        settles_on(net, "client", nearest)
        net.delete(nearest)


def test_same_version(net):
    start(net, "same-version")
    settles_on(net, "front-v1", "back-v1-0", "back-v1-1")
    settles_on(net, "front-v2", "back-v2-0")
    net.delete("front-v1")  # or the two would share one rotation
    net.delete("statefulset/back-v2")
    settles_on(net, "front-v2", "back-v1-0", "back-v1-1")
