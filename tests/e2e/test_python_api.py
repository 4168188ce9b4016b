"""`covey.Cluster` and the pytest fixture."""

import json
import subprocess
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from covey import Cluster
from covey.testing.failure_report import collect_failure_report
from tests.support.command import covey
from tests.support.manifests import SERVE, config_map, container, pod, probe, service
from tests.support.waiting import until

SUITE = """
import pytest

pytestmark = pytest.mark.covey(offline=True, nodes=1)
CRASHER = '''
apiVersion: v1
kind: Pod
metadata: {name: crasher}
spec:
  restartPolicy: Never
  containers: [{name: app, image: host, command: [sh, -c, "echo last $((6 * 7)) words; exit 3"]}]
'''

@pytest.mark.covey(nodes=2, simulate=True)
def test_passes(covey_cluster):
    assert len(covey_cluster.list("nodes")) == 2

def test_fails(covey_cluster):
    covey_cluster.apply(CRASHER)
    covey_cluster.wait()
"""


def fetch(address, path):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        f"http://{address}{path}"
    ) as answer:
        return answer.read().decode()


def named_server(name):
    mount = {"name": "identity", "mountPath": "/identity"}
    spec = {"volumes": [{"name": "identity", "configMap": {"name": "identity"}}]}
    ready = probe(tcpSocket={"port": 8080})
    server = pod(
        "web", [*SERVE[:-1], "/identity"], {"app": "web"}, spec, volumeMounts=[mount], readinessProbe=ready
    )
    return (
        config_map("identity", name=name),
        server,
        service("web", type="NodePort", port={"nodePort": 30080}),
    )


def test_eight_clusters_run_side_by_side_without_meeting():
    def start(number):
        cluster = stack.enter_context(Cluster(offline=True, fast_probes=True))
        cluster.apply(*named_server(f"cluster {number}"))
        cluster.wait(timeout=120)
        return cluster

    with ExitStack() as stack, ThreadPoolExecutor(8) as pool:
        clusters = list(pool.map(start, range(8)))
        directories = [cluster.dir for cluster in clusters]
        get = "import urllib.request as u; print(u.urlopen('http://web:8080/name').read().decode(), end='')"
        for number, cluster in enumerate(clusters):
            node_address = cluster.get("node/node-0")["status"]["addresses"][0]["address"]
            assert cluster.exec("web", "python3", "-c", get).stdout == f"cluster {number}"
            assert fetch(f"{node_address}:30080", "/name") == f"cluster {number}"
    assert not any(directory.exists() for directory in directories)


@pytest.mark.covey(offline=True, fast_probes=True)
def test_daily_work(covey_cluster):
    cluster = covey_cluster
    cluster.apply(*named_server("mine"))
    cluster.wait("web")
    for target in ("web", "service/web"):
        with cluster.forward(target, 8080) as address:
            assert fetch(address, "/name") == "mine"
    with pytest.raises(Cluster.Error, match="did you mean web"), cluster.forward("wob", 8080):
        pass
    assert "GET /name" in cluster.logs("web")
    assert cluster.exec("web", "tr", "a-z", "A-Z", input="quiet").stdout == "QUIET"
    assert cluster.exec("web", "sh", "-c", "exit 4", check=False).returncode == 4
    with pytest.raises(subprocess.CalledProcessError, match="with stderr: oh no"):
        cluster.exec("web", "sh", "-c", "echo oh no >&2; exit 1")
    with pytest.raises(TimeoutError, match=r"`sleep 60` in pod web did not end in 0\.1 s"):
        cluster.exec("web", "sleep", "60", timeout=0.1)
    with pytest.raises(TypeError, match="word by word"):
        cluster.exec("web", ["ls", "/"])
    cluster.faults.kill("web")
    cluster.wait()
    assert "GET /name" in dict(cluster._client.call(collect_failure_report))["covey logs web --previous"]
    assert json.loads(cluster.kubeconfig.read_text())["clusters"][0]["cluster"]["server"].startswith(
        "https://127."
    )


@pytest.mark.covey(offline=True)
@pytest.mark.parametrize(("annotated", "chosen"), [("second", "second"), ("absent", "first")])
def test_the_default_container_is_the_one_kubectl_chooses(covey_cluster, annotated, chosen):
    cluster, pair = covey_cluster, pod("pair")
    pair["metadata"]["annotations"] = {"kubectl.kubernetes.io/default-container": annotated}
    pair["spec"]["containers"] = [
        {
            **container(["sh", "-c", "echo $WHO; exec sleep 600"]),
            "name": name,
            "env": [{"name": "WHO", "value": name}],
        }
        for name in ("first", "second")
    ]
    cluster.apply(pair)
    cluster.wait()
    until(lambda: cluster.logs("pair"))
    assert [
        cluster.logs("pair"),
        cluster.exec("pair", "printenv", "WHO").stdout,
        covey("logs", "--dir", cluster.dir, "pair").stdout,
        covey("exec", "--dir", cluster.dir, "pair", "--", "printenv", "WHO").stdout,
    ] == [f"{chosen}\n"] * 4


def test_a_cluster_is_of_no_use_outside_its_block():
    with pytest.raises(Cluster.Error, match="use it in a `with` block"):
        Cluster().list("pods")


def test_the_fixture_works_under_xdist_and_explains_a_failure(pytester):
    pytester.makepyfile(SUITE)
    result = pytester.runpytest_subprocess("-n", "2", "-p", "no:hypothesispytest", "-p", "no:asyncio")
    result.assert_outcomes(passed=1, failed=1)
    sections = [
        ">*covey_cluster.wait()",
        "E*a workload failed:",
        "*covey why*",
        "pod/crasher has failed",
        "*exited with code 3",
        "*covey events*",
    ]
    result.stdout.fnmatch_lines(
        [*sections, "*Scheduled pod/crasher*", "*covey logs crasher*", "last 42 words"]
    )
    result.stdout.no_fnmatch_line("*covey/*.py:*")
