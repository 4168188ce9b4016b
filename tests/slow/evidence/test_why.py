"""What `why`, `status` and `wait` make of pods that die."""

import json

import pytest

from covey import Cluster
from tests.e2e.limits.pods import hold, limits
from tests.e2e.test_why import NEVER, says
from tests.support.command import covey
from tests.support.manifests import container, pod, service, stateful_set
from tests.support.waiting import until

CRASHES_SOON = ["sh", "-c", "echo loading; sleep 1.5; echo bad shard; exit 7"]
HOG = {"command": ["sh", "-c", hold(200)], "resources": limits(memory="32Mi")}


def groups(name, leader, worker):
    templates = {
        "leaderTemplate": {"spec": {"containers": [leader]}},
        "workerTemplate": {"spec": {"containers": [worker]}},
    }
    spec = {"replicas": 1, "leaderWorkerTemplate": {"size": 2, **templates}}
    kind = {"apiVersion": "leaderworkerset.x-k8s.io/v1", "kind": "LeaderWorkerSet"}
    return {**kind, "metadata": {"name": name}, "spec": spec}


def daemon_set(name, **pod_spec):
    spec = stateful_set(name, 1, pod_spec=pod_spec)["spec"]
    kept = {field: spec[field] for field in ("selector", "template")}
    return {"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": name}, "spec": kept}


def cron_job(name, **spec):
    job = {"spec": {"template": {"spec": pod(name, spec={"restartPolicy": "Never"})["spec"]}}}
    spec = {"schedule": "0 0 29 2 *", "jobTemplate": job, **spec}
    return {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": name}, "spec": spec}


@pytest.fixture(scope="module")
def cluster(cluster):
    filler = ["sh", "-c", "head -c 3000000 /dev/zero > /data/x; exec sleep 600"]
    small = {"volumes": [{"name": "data", "emptyDir": {"sizeLimit": "1Mi"}}]}
    mounts = [{"name": "data", "mountPath": "/data"}]
    cluster.apply(
        groups("probed", container(readinessProbe=NEVER), container(CRASHES_SOON)),
        groups("unprobed", container(), container(CRASHES_SOON)),
        groups("hungry", container(), container(**HOG)),
        pod("hog", **HOG),
        pod("filler", filler, spec=small, volumeMounts=mounts),
        stateful_set("fillers", 1, filler, pod_spec=small, volumeMounts=mounts),
        stateful_set("manual", 1),
        service("manual", clusterIP="None", selector=None),
        daemon_set("nowhere", nodeSelector={"disk": "ssd"}),
        daemon_set(
            "unmounted",
            volumes=[{"name": "v", "configMap": {"name": "absent"}}],
            containers=[container(volumeMounts=[{"name": "v", "mountPath": "/v"}])],
        ),
        cron_job("leap"),
        cron_job("resting", suspend=True),
    )
    return cluster


LOOP = ["restart loop", "pod probed-0-1 exited with code 7", "times in a row", "| loading", "| bad shard"]


@pytest.mark.parametrize(
    ("name", "phrases"),
    [
        ("lws/probed", [*LOOP, "group has been recreated", "may only follow", "readiness probe"]),
        ("probed-0", LOOP),
        ("lws/hungry", ["hungry-0-1 exited with code 137 (OOMKilled)", "memory limit of 32Mi"]),
        ("hog", ["code 137 (OOMKilled)", "its memory limit of 32Mi", "-> raise resources.limits.memory"]),
        ("filler", ['"data" exceeds the limit "1Mi"', "was evicted", "-> raise the volume's sizeLimit"]),
        ("sts/fillers", ["fillers-0", "Evicted", '"data" exceeds the limit', "pod has been replaced"]),
        (
            "manual-0",
            ["no selector, so its endpoints are set by hand", "-> if it needs one, give the Service"],
        ),
        ("service/manual", ["set by hand", "-> have whatever keeps its EndpointSlices"]),
        ("ds/nowhere", ["0/0 pods", "leaves out node-0, node-1, node-2", "-> label a node"]),
        ("ds/unmounted", ["0/3 pods", "likewise", "-> create the configmap absent"]),
        ("cronjob/leap", ["runs next at", "-02-29T"]),
        ("cronjob/resting", ["is suspended", "-> set spec.suspend"]),
    ],
)
def test_why_reaches_the_cause(cluster, name, phrases):
    def check():
        try:
            return says(cluster, name, *phrases)
        except Cluster.Error as error:  # its group is being recreated
            raise AssertionError(error) from None

    until(check)


def test_status_shows_the_loop_and_its_last_lines(cluster):
    until(lambda: says(cluster, "lws/probed", "restart loop"))
    loops = json.loads(covey("status", "-o", "json", "--dir", cluster.dir).stdout)["restartLoops"]
    assert [loop["exitCode"] for loop in loops if loop["pod"].startswith("probed")] == [7]
    shown = covey("status", "--dir", cluster.dir).stdout
    assert "restart loop: container app of pod probed-0-1 exited with code 7" in shown
    assert "| bad shard" in shown


def test_a_group_that_keeps_crashing_passes_no_wait_until_it_is_mended(cluster):
    until(lambda: says(cluster, "lws/unprobed", "restart loop"))
    with pytest.raises(TimeoutError, match=r"(?s)unprobed-0-1 exited with code 7.*bad shard"):
        cluster.wait("lws/unprobed", timeout=7)
    cluster.apply(groups("unprobed", container(), container()))
    cluster.wait("lws/unprobed")
    assert cluster.why("lws/unprobed") == "leaderworkerset/unprobed is ready: 2/2 pods ready"


def test_why_and_status_give_a_faults_id_though_its_pods_are_ready(cluster):
    cluster.wait("sts/manual")
    with cluster.faults.partition("manual-0", "@dns") as fault:
        assert says(cluster, "sts/manual", "manual-0 is under a fault: partition", f"heal {fault.id}`")
        assert fault.id in covey("status", "--dir", cluster.dir).stdout


def test_a_wait_for_a_pod_outlasts_its_groups_recreation_after_a_resume(tmp_path):
    with Cluster(tmp_path, offline=True) as cluster:
        cluster.apply(groups("x", container(), container()))
        cluster.wait("x-0-1")
        before = cluster.get("x-0-1")["metadata"]["uid"]
    with Cluster(tmp_path) as cluster:
        cluster.wait("x-0-1")
        assert cluster.get("x-0-1")["metadata"]["uid"] != before
        assert "crash" not in covey("status", "--dir", tmp_path).stdout
        with pytest.raises(Cluster.Error, match="there is no pod 'x-0-2'"):
            cluster.wait("x-0-2")
