import resource
from functools import partial

from covey import Cluster
from covey.api.pods import is_ready
from covey.kubelet.pod_descriptors import room_for_pods
from tests.e2e.pods.namespace import PodNamespace, pod, sh
from tests.support.command import covey
from tests.support.waiting import until

LIMIT = 400


def test_a_pod_too_many_waits_and_names_the_limit_while_the_api_answers(tmp_path):
    directory, room = tmp_path / "cluster", room_for_pods(LIMIT)
    lower = partial(resource.setrlimit, resource.RLIMIT_NOFILE, (LIMIT, LIMIT))
    covey("up", "--detach", "--offline", "--dir", directory, preexec_fn=lower)
    try:
        with Cluster.attach(directory) as cluster:
            ns = PodNamespace(cluster)

            def names(ready):
                return [
                    found["metadata"]["name"] for found in cluster.list("pods") if is_ready(found) == ready
                ]

            ns.apply(*(pod(sh(), name=f"p{number}") for number in range(2 * room)))
            until(lambda: len(names(True)) == len(ns.events("FailedCreatePodSandBox")) == room)
            assert f"`ulimit -Hn` is {LIMIT}" in ns.events("FailedCreatePodSandBox")[0]
            assert "`ulimit -Hn`" in covey("why", names(False)[0], "--dir", directory, code=None).stdout
            assert not ns.events("Failed")
            ns.delete(names(True)[0])
            until(lambda: len(names(False)) == room - 1)
    finally:
        covey("down", "--purge", "--dir", directory)
