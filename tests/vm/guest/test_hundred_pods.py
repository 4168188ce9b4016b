"""100 pods that each talk to every other one: ten times the neighbours that `gc_thresh3` allows."""

import resource
from functools import partial

from covey import Cluster
from tests.e2e.pods.namespace import sh
from tests.support.command import covey
from tests.support.programs import program
from tests.support.waiting import until

PODS = 100
#: bash connects without starting a program.
TALK = f"""
{program("busybox")} httpd -f -p 8080 -h /etc &
until test -e /data/go; do read -t 3 _ <><(:); done
for ((peer = 0; peer < {PODS}; peer++)); do
    until exec 3<>/dev/tcp/talk-$peer.talk.default.svc.cluster.local./8080; do read -t 3 _ <><(:); done
    printf 'GET /hostname HTTP/1.0\\r\\n\\r\\n' >&3
    read -rd '' answer <&3
    [[ $answer == *talk-$peer* ]] && ((++reached))
done
echo reached $reached
wait
"""


def manifests(directory):
    main = sh(command=["bash", "-c", TALK], volumeMounts=[{"name": "data", "mountPath": "/data"}])
    labels, volume = {"app": "talk"}, {"name": "data", "hostPath": {"path": str(directory)}}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [main], "volumes": [volume]}}
    spec = {"replicas": PODS, "serviceName": "talk", "podManagementPolicy": "Parallel", "template": template}
    service = {"clusterIP": "None", "selector": labels}
    objects = (
        ("v1", "Service", service),
        ("apps/v1", "StatefulSet", {**spec, "selector": {"matchLabels": labels}}),
    )
    return [{"apiVersion": v, "kind": k, "metadata": {"name": "talk"}, "spec": s} for v, k, s in objects]


def test_they_work_at_the_default_limits_and_with_no_more_than_1024_descriptors(tmp_path):
    directory = tmp_path / "cluster"
    hard_limit = partial(resource.setrlimit, resource.RLIMIT_NOFILE, (1024, 1024))
    covey("up", "--detach", "--offline", "--dir", directory, preexec_fn=hard_limit)
    try:
        with Cluster.attach(directory) as cluster:
            cluster.apply(*manifests(tmp_path))
            cluster.wait(timeout=150)
            (tmp_path / "go").touch()
            for number in range(PODS):
                assert until(partial(cluster.logs, f"talk-{number}"), timeout=150) == f"reached {PODS}\n"
            assert not [event for event in cluster.list("events") if event["type"] == "Warning"]
    finally:
        covey("down", "--purge", "--dir", directory)
