"""100 pods that each talk to every other one: ten times the neighbours that `gc_thresh3` allows."""

import resource
from functools import partial

from covey import Cluster
from covey.api.objects import name_of
from covey.api.pods import ip_of
from tests.e2e.pods.namespace import sh
from tests.support.command import covey
from tests.support.programs import program
from tests.support.waiting import until

PODS = 100
#: bash connects and waits without starting a program, which is slow under emulation.
TALK = f"""
{program("busybox")} httpd -f -p 8080 -h /etc &
exec 4<> <(:)
until test -e /data/peers; do read -t 3 _ <&4; done
while read name address; do
    until exec 3<>/dev/tcp/$address/8080; do read -t 1 _ <&4; done
    printf 'GET /hostname HTTP/1.0\\r\\n\\r\\n' >&3
    read -rN 4096 answer <&3
    [[ $answer == *$'\\n'$name$'\\n' ]] && ((++reached))
done </data/peers
echo $reached >/data/$HOSTNAME.reached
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
            peers = (f"{name_of(pod)} {ip_of(pod)}\n" for pod in cluster.list("pods"))
            (tmp_path / "draft").write_text("".join(peers))
            (tmp_path / "draft").rename(tmp_path / "peers")
            for number in range(PODS):
                result = tmp_path / f"talk-{number}.reached"
                assert until(lambda r=result: r.exists() and r.read_text(), timeout=150) == f"{PODS}\n"
            assert not [event for event in cluster.list("events") if event["type"] == "Warning"]
    finally:
        covey("down", "--purge", "--dir", directory)
