"""The timeline and the artifacts of real pods."""

import base64
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from covey import Cluster
from covey.api.well_known import LAST_APPLIED
from covey.embedded.directory import ClusterDirectory
from tests.support.command import covey
from tests.support.manifests import pod, stateful_set
from tests.support.waiting import until

SAYS_ITS_RUN = ["sh", "-c", "echo $WORD >> /data/runs; echo $WORD $(wc -l < /data/runs); exec sleep 600"]
SUITE = """
import pytest
from covey import Cluster

pytestmark = pytest.mark.covey(offline=True)
POD = {pod}

def start(cluster):
    cluster.apply(POD)
    cluster.wait()

@pytest.mark.parametrize("name", ["../a:b"])
def test_fixture(covey_cluster, name):
    start(covey_cluster)
    assert False

def test_plain():
    with Cluster(offline=True) as cluster:
        start(cluster)
        pytest.fail("no")

@pytest.fixture(scope="module")
def seeded(covey_module_cluster):
    start(covey_module_cluster)
    raise RuntimeError

def test_setup(seeded):
    pass

def test_expected():
    with pytest.raises(KeyError), Cluster(simulate=True):
        raise KeyError
"""
GREETER = pod("greeter", ["sh", "-c", "echo hello; exec sleep 600"])


def logs(directory, name):
    files = sorted((directory / "logs/default" / name).iterdir())
    return [re.sub(r"(?m)^\d{4}-\S+\.\d{3}Z ", "", file.read_text()) for file in files]


def counter(word):
    volume = {"volumes": [{"name": "data", "emptyDir": {}}]}
    fields = {
        "env": [{"name": "WORD", "value": word}],
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
    }
    return stateful_set("db", 1, SAYS_ITS_RUN, pod_spec=volume, **fields)


def test_the_timeline_tells_a_sets_story_and_every_log_is_kept(cluster, tmp_path):
    cluster.apply(counter("old"))
    cluster.wait()
    cluster.faults.kill("db-0")
    until(lambda: cluster.logs("db-0") == "old 2\n")
    with cluster.faults.partition("db-0", "@dns") as partition:
        cluster.apply(counter("new"))
        cluster.wait()
    entries = [entry for entry in cluster.timeline() if entry["type"] != "Event"]
    assert all(re.fullmatch(r"[-\d]+T[:\d]+\.\d{3}Z", entry["time"]) for entry in entries)
    types = iter(entry["type"] for entry in entries)
    story = "ClusterStarted Created Created Scheduled Started Ready FaultStarted Exited Started FaultStarted "
    story += "RolloutStarted Terminating Exited Deleted Created Started Ready RolloutFinished FaultEnded"
    assert all(type in types for type in story.split()), entries
    assert [entry["exitCode"] for entry in entries if entry["type"] == "Exited"] == [137, 143]
    assert next(entry for entry in entries if entry["name"] == partition.id)["pods"] == ["default/db-0"]
    printed = json.loads(covey("timeline", "-o", "json", "--dir", cluster.dir).stdout)
    assert [entry for entry in printed if entry["type"] != "Event"] == entries
    assert cluster.save_artifacts(tmp_path) == tmp_path / "timeline.html"
    assert logs(tmp_path, "db-0") == ["old 1\n", "old 2\n", "new 1\n"]


def test_a_log_outlives_two_restarts(cluster, tmp_path):
    mounted = {"spec": {"volumes": [{"name": "data", "emptyDir": {}}]}}
    mounts = [{"name": "data", "mountPath": "/data"}]
    cluster.apply(pod("thrice", SAYS_ITS_RUN, **mounted, volumeMounts=mounts))
    for run in (1, 2, 3):
        cluster.wait("thrice")
        until(lambda run=run: cluster.logs("thrice") == f"{run}\n")
        if run < 3:
            cluster.faults.kill("thrice")
    cluster.save_artifacts(tmp_path)
    assert logs(tmp_path, "thrice") == ["1\n", "2\n", "3\n"]


def test_a_dead_containers_long_log_says_where_it_was_cut(cluster, tmp_path):
    cluster.apply(pod("loud", ["seq", "50000"], spec={"restartPolicy": "Never"}))
    until(lambda: cluster.get("loud")["status"]["phase"] == "Succeeded")
    uid = cluster.get("loud")["metadata"]["uid"]
    cluster.delete("loud")
    until(lambda: not (cluster.dir / "pods/v1" / uid).exists())
    page = cluster.save_artifacts(tmp_path)
    note, *numbers = logs(tmp_path, "loud")[0].splitlines()
    assert "the log was cut here" in note
    assert 20_000 < len(numbers) < 25_000
    assert numbers == [str(number) for number in range(50_001 - len(numbers), 50_001)]
    assert "the log was cut here" in page.read_text()


def test_no_file_holds_a_secrets_value(cluster, tmp_path):
    secret = {"apiVersion": "v1", "kind": "Secret", "stringData": {"password": "made-up-4711"}}
    cluster.apply(
        {**secret, "metadata": {"name": "login", "annotations": {LAST_APPLIED: json.dumps(secret)}}}
    )
    cluster.save_artifacts(tmp_path)
    assert "password: (left out)" in (tmp_path / "objects/secrets.yaml").read_text()
    token = json.loads(cluster.kubeconfig.read_text())["users"][0]["user"]["token"]
    everything = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    for value in (b"made-up-4711", base64.b64encode(b"made-up-4711"), token.encode()):
        assert value not in everything


def test_an_impossible_destination_is_named(cluster, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(Cluster.Error, match="file/x: Not a directory"):
        cluster.save_artifacts(tmp_path / "file/x")
    with pytest.raises(Cluster.Error, match="inside the cluster's directory"):
        cluster.save_artifacts(cluster.dir)


def test_a_cluster_that_was_killed_still_gives_its_logs_and_timeline(tmp_path):
    with Cluster(tmp_path / "cluster", offline=True) as cluster:
        cluster.apply(GREETER)
        cluster.wait()
        cluster.timeline()
        assert ClusterDirectory.at(cluster.dir).last_process().wait(30, signal.SIGKILL)
        cluster.save_artifacts(tmp_path / "saved")
    assert logs(tmp_path / "saved", "greeter") == ["hello\n"]
    assert "did not answer" in (tmp_path / "saved/why.txt").read_text()
    assert re.search("pod/greeter +ready", covey("timeline", "--dir", tmp_path / "cluster").stdout)


def test_each_failed_test_leaves_artifacts_and_its_report_says_where(pytester):
    pytester.makepyfile(test_suite=SUITE.format(pod=GREETER))
    options = ("-p", "no:hypothesispytest", "-p", "no:asyncio", "--covey-artifacts", "saved")
    result = pytester.runpytest_subprocess(*options)
    result.assert_outcomes(passed=1, failed=2, errors=1)
    directories = sorted((pytester.path / "saved").iterdir())
    names = [directory.name.removeprefix("test_suite.py-") for directory in directories]
    assert names == ["test_fixture-..-a-b", "test_plain", "test_setup"]
    for directory in directories:
        assert logs(directory, "greeter") == ["hello\n"]
        assert f"Start with {directory / 'timeline.html'}" in result.stdout.str()


def test_a_script_that_fails_says_where_its_artifacts_are(tmp_path):
    script = "import covey\nwith covey.Cluster(simulate=True): 1 / 0"
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    page = Path(re.search(r"ZeroDivisionError.*\n.*Start with (.*)", done.stderr)[1])
    assert page.is_file()
    assert list(tmp_path.iterdir()) == [page.parent]


@pytest.mark.parametrize("code", [0, 3])
def test_run_saves_artifacts_only_after_a_failure(tmp_path, code):
    arguments = ("--offline", "-f", "-", "--artifacts", tmp_path / "saved", "--", "sh", "-c", f"exit {code}")
    done = covey("run", *arguments, code=code, input=json.dumps(GREETER))
    assert (tmp_path / "saved").exists() == ("saved/timeline.html" in done.stderr) == bool(code)
    assert not code or logs(tmp_path / "saved", "greeter") == ["hello\n"]
