"""The directory and the image cache that each release wrote open whole."""

import base64
import json
import platform
import ssl
from contextlib import closing, suppress
from http.client import HTTPSConnection
from pathlib import Path

import pytest
import yaml

from covey import Cluster
from tests.compat import RELEASES
from tests.compat.archive import unpacked, within
from tests.support.command import covey, process_tree
from tests.support.programs import program
from tests.support.waiting import until

FAULT_COUNTS = {"0b619be": 4, "8c4878a": 9}
REFUSED, TIMED_OUT = 7, 28  # curl's exit codes


@pytest.fixture(scope="module", params=RELEASES)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def home(release, tmp_path_factory):
    with unpacked(release, tmp_path_factory.mktemp("stored")) as path:
        yield path


@pytest.fixture(scope="module")
def stored(home):
    """What the release reported, and the files that a start may rewrite."""
    return json.loads((home / "expected.json").read_text()) | {
        "kubeconfig": yaml.safe_load((home / "cluster/kubeconfig").read_text()),
        "settings": json.loads((home / "cluster/settings.json").read_text()),
    }


@pytest.fixture(scope="module")
def cluster(home, stored):
    with Cluster(home / "cluster", offline=True) as resumed:
        resumed.wait("statefulset/web")
        until(lambda: resumed.get("model-0")["status"]["containerStatuses"][0]["ready"])
        yield resumed
        covey("down", "--purge", "--dir", resumed.dir)


def test_every_object_is_as_it_was(cluster, stored):
    for kind, objects in stored["objects"].items():
        assert objects, kind
        today = {obj["metadata"]["uid"]: obj for obj in cluster.list(kind, namespace="")}
        for old in objects:
            old.pop("status", None)
            old["metadata"].pop("managedFields", None)
            version = old["metadata"].pop("resourceVersion")
            new = today.get(old["metadata"]["uid"])
            assert within(new, old) == old
            assert int(new["metadata"]["resourceVersion"]) >= int(version)


def test_no_workload_rolls_out_or_runs_again(cluster, stored):
    for kind in ("pods", "controllerrevisions", "replicasets"):
        uids = {obj["metadata"]["uid"] for obj in cluster.list(kind, namespace="")}
        assert uids == {obj["metadata"]["uid"] for obj in stored["objects"][kind]}, kind
    [job] = cluster.list("pods", "job-name=once")
    assert cluster.logs(job["metadata"]["name"]) == "ran\n"


def test_claims_keep_their_data(cluster):
    for pod in ("web-0", "web-1"):
        assert cluster.exec(pod, "cat", "/data/link").stdout == f"{pod}\n"


def test_settings_are_remembered(cluster, stored):
    today = json.loads((cluster.dir / "settings.json").read_text())
    for name in stored["settings"].keys() - {"format", "api_port", "address"}:  # those two may be taken
        assert today[name] == stored["settings"][name]


def test_the_old_authority_and_tokens_still_work(cluster, stored):
    old = stored["kubeconfig"]
    authority = base64.b64decode(old["clusters"][0]["cluster"]["certificate-authority-data"]).decode()
    server = yaml.safe_load(cluster.kubeconfig.read_text())["clusters"][0]["cluster"]["server"]

    def status_of(token, resource):
        context = ssl.create_default_context(cadata=authority)
        with closing(HTTPSConnection(server.removeprefix("https://"), context=context)) as connection:
            headers = {"Authorization": f"Bearer {token}"}
            connection.request("GET", f"/api/v1/namespaces/default/{resource}", headers=headers)
            return connection.getresponse().status

    assert status_of(old["users"][0]["user"]["token"], "pods") == 200
    assert status_of(stored["token"], "secrets/word") == 200
    assert status_of(stored["token"], "pods") == 403


def test_the_cached_image_runs(cluster, stored):
    assert covey("image", "list").stdout.splitlines()[1].split()[:2] == stored["images"]
    if platform.machine() != "x86_64":
        pytest.skip("the image's program is for x86-64")
    cluster.wait("deployment/tiny")
    [pod] = cluster.list("pods", "app=tiny")
    assert pod["status"]["containerStatuses"][0]["restartCount"] == 1
    assert until(lambda: cluster.logs(pod["metadata"]["name"])) == "tiny\n"


def test_faults_are_in_force_until_healed(release, cluster, stored):
    program("curl")

    def connect(source, target, seconds):
        address = f"{cluster.get(target)['status']['podIP']}:1"  # nothing listens there
        return cluster.exec(source, "curl", "-m", seconds, address, check=False).returncode

    def status():
        return json.loads(covey("status", "-o", "json", "--dir", cluster.dir).stdout)

    before = status()
    assert len(before["faults"]) == len(stored["faults"]) == FAULT_COUNTS[release]
    assert [node["name"] for node in before["nodes"] if not node["ready"]] == ["node-3"]
    assert connect("web-0", "web-1", "0.2") == connect("model-0", "web-0", "0.2") == TIMED_OUT
    assert connect("web-0", "model-0", "20") == REFUSED
    until(lambda: stopped_processes(cluster) > 0)

    cluster.faults.heal()
    assert connect("web-0", "web-1", "20") == connect("model-0", "web-0", "20") == REFUSED
    until(lambda: stopped_processes(cluster) == 0)
    until(lambda: all(node["ready"] for node in status()["nodes"]))


def stopped_processes(cluster):
    states = []
    for pid, _ in process_tree(int((cluster.dir / "covey.pid").read_text())):
        with suppress(OSError):
            states.append(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0])
    return states.count("T")
