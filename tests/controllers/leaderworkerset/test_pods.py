"""What a LeaderWorkerSet's pods look like."""

from hashlib import sha1

import pytest

from covey.api import lws_labels
from covey.api.objects import annotations_of, clone, labels_of, with_metadata
from covey.controllers.leaderworkerset.group_identity import GroupIdentity
from covey.controllers.leaderworkerset.pods import build_pod
from covey.controllers.leaderworkerset.spec import LeaderWorkerSet
from tests.support.set_manifests import CLAIM, lws, template


def pods_of(manifest):
    """Those of group 1, the leader first."""
    untouched = clone(manifest)
    spec = LeaderWorkerSet.read(manifest)
    assert spec.valid, spec.errors
    group = GroupIdentity("default", "x", 1, spec.revision, spec.template, spec.storage)
    pods = [build_pod(group, i, with_metadata(manifest, uid="u"), {}) for i in range(spec.template.size)]
    assert manifest == untouched
    return pods


def variables(pod, container=0, kind="containers"):
    return {variable["name"]: variable["value"] for variable in pod["spec"][kind][container]["env"]}


def with_tpus(containers=1, **env):
    container = {
        "image": "host",
        "resources": {"limits": {"google.com/tpu": "4"}},
        "env": [{"name": name, "value": value} for name, value in env.items()],
    }
    return template(containers=[{**container, "name": f"c{i}"} for i in range(containers)])


@pytest.mark.parametrize(
    ("policy", "leader", "worker"),
    [
        (None, "x-1.x", "x-1-2.x"),
        ("Shared", "x-1.x", "x-1-2.x"),
        ("UniquePerReplica", "x-1.x-1", "x-1-2.x-1"),
        ("LeadersSharedWorkersDedicated", "x-1.x", "x-1-2.x-1"),
    ],
)
def test_addresses(policy, leader, worker):
    pods = pods_of(lws(policy=policy))
    assert ["{hostname}.{subdomain}".format(**pod["spec"]) for pod in pods[::2]] == [leader, worker]
    assert {variables(pod)["LWS_LEADER_ADDRESS"] for pod in pods} == {f"{leader}.default"}
    assert all(labels_of(pod)["covey/subdomain"] == pod["spec"]["subdomain"] for pod in pods)


def test_labels_and_annotations_are_upstreams():
    leader, _, worker = pods_of(lws(leaderTemplate=template(app="boss")))
    assert (labels_of(leader)["app"], labels_of(worker)["app"]) == ("boss", "web")
    assert labels_of(worker).items() >= {
        ("leaderworkerset.sigs.k8s.io/name", "x"),
        ("leaderworkerset.sigs.k8s.io/group-index", "1"),
        ("leaderworkerset.sigs.k8s.io/worker-index", "2"),
        ("leaderworkerset.sigs.k8s.io/group-key", sha1(b"default/x-1").hexdigest()),
        ("statefulset.kubernetes.io/pod-name", "x-1-2"),
        ("apps.kubernetes.io/pod-index", "2"),
    }
    assert annotations_of(leader) == {"leaderworkerset.sigs.k8s.io/size": "3"}
    assert annotations_of(worker) == {
        **annotations_of(leader),
        "leaderworkerset.sigs.k8s.io/leader-name": "x-1",
    }


def test_a_revision_hash_never_changes():
    """If it did, upgrading covey would roll every set."""
    assert (
        LeaderWorkerSet.read(lws()).revision
        == LeaderWorkerSet.read(lws(policy="Shared")).revision
        == "c568627f7e"
    )


def test_variables_come_first_in_every_container():
    env = [{"name": "URL", "value": "http://$(LWS_LEADER_ADDRESS)"}, {"name": "LWS_GROUP_SIZE", "value": "9"}]
    container = {"image": "host", "env": env}
    worker = template(containers=[{**container, "name": "a"}], initContainers=[{**container, "name": "b"}])
    pod = pods_of(lws(workerTemplate=worker))[2]
    for kind in ("containers", "initContainers"):
        assert [(v["name"], v["value"]) for v in pod["spec"][kind][0]["env"]] == [
            ("LWS_LEADER_ADDRESS", "x-1.x.default"),
            ("LWS_GROUP_SIZE", "3"),
            ("LWS_WORKER_INDEX", "2"),
            ("URL", "http://$(LWS_LEADER_ADDRESS)"),
        ]


def test_the_first_of_two_variables_with_one_name_is_kept():
    worker = with_tpus(TPU_NAME="mine", TPU_PROCESS_PORT="1")
    worker["spec"]["containers"][0]["env"].append({"name": "TPU_PROCESS_PORT", "value": "2"})
    [pod] = pods_of(lws(size=1, workerTemplate=worker))
    assert len(pod["spec"]["containers"][0]["env"]) == len(variables(pod))
    assert variables(pod).items() >= {
        ("TPU_NAME", "mine"),
        ("TPU_PROCESS_PORT", "1"),
        ("TPU_PROCESS_ADDRESSES", "x-1.x:1"),
    }


@pytest.mark.parametrize(
    ("on_the_set", "topologies"),
    [({}, [["zone", "rack"], ["rack"]]), ({lws_labels.EXCLUSIVE: "pool"}, [["pool", "rack"], ["rack"]])],
)
def test_a_pod_template_may_ask_for_an_exclusive_topology(on_the_set, topologies):
    asked = {lws_labels.EXCLUSIVE: "zone", lws_labels.SUBGROUP_EXCLUSIVE: "rack"}
    group = {"workerTemplate": with_metadata(template(), annotations=asked)}
    pods = pods_of(lws(size=2, subGroupPolicy={"subGroupSize": 2}, annotations=on_the_set, **group))
    required = "requiredDuringSchedulingIgnoredDuringExecution"
    terms = [pod["spec"]["affinity"]["podAntiAffinity"][required] for pod in pods]
    assert [[term["topologyKey"] for term in each] for each in terms] == topologies


def test_a_claim_replaces_the_volume_of_its_name():
    worker = template(volumes=[{"name": "data", "emptyDir": {}}, {"name": "scratch", "emptyDir": {}}])
    pods = pods_of(lws(size=2, workerTemplate=worker, volumeClaimTemplates=[CLAIM]))
    for pod, claim in zip(pods, ("data-x-1", "data-x-1-1"), strict=True):
        assert pod["spec"]["volumes"] == [
            {"name": "data", "persistentVolumeClaim": {"claimName": claim}},
            {"name": "scratch", "emptyDir": {}},
        ]


@pytest.mark.parametrize(
    ("size", "each", "policy", "subgroups"),
    [
        (4, 2, "LeaderWorker", "0011"),
        (5, 2, "LeaderWorker", "00011"),
        (5, 2, "LeaderExcluded", "-0011"),
        (3, 3, "LeaderWorker", "000"),
        (3, 1, "LeaderWorker", "012"),
        (3, 1, "LeaderExcluded", "-12"),
    ],
)
def test_subgroups(size, each, policy, subgroups):
    subgroup = {"subGroupSize": each, "subGroupPolicyType": policy}
    pods = pods_of(
        lws(size=size, subGroupPolicy=subgroup, annotations={lws_labels.SUBGROUP_EXCLUSIVE: "rack"})
    )
    assert "".join(labels_of(pod).get(lws_labels.SUBGROUP_INDEX, "-") for pod in pods) == subgroups
    assert len({labels_of(pod).get(lws_labels.SUBGROUP_KEY) for pod in pods}) == len(set(subgroups))
    assert ["affinity" in pod["spec"] for pod in pods] == [letter != "-" for letter in subgroups]
    assert {annotations_of(pod)[lws_labels.SUBGROUP_POLICY] for pod in pods} == {policy}


@pytest.mark.parametrize(
    ("size", "each", "leader_has_tpus", "expected"),
    [  # for each pod, its id and the worker indexes of its slice
        (3, None, True, ["0 012", "1 012", "2 012"]),
        (3, None, False, [None, "0 12", "1 12"]),
        (4, 2, True, ["0 01", "1 01", "0 23", "1 23"]),
        (5, 2, False, [None, "0 12", "1 12", "0 34", "1 34"]),
        (3, 1, True, ["0 0", "0 1", "0 2"]),
        (3, 1, False, [None, "0 1", "0 2"]),
    ],
)
def test_tpu_slices(size, each, leader_has_tpus, expected):
    group = {"workerTemplate": with_tpus(), "leaderTemplate": with_tpus() if leader_has_tpus else template()}
    group |= {"subGroupPolicy": {"subGroupSize": each}} if each else {}
    pods = pods_of(lws(size=size, policy="LeadersSharedWorkersDedicated", **group))
    for pod, description in zip(pods, expected, strict=True):
        given = {name: value for name, value in variables(pod).items() if name.startswith("TPU_")}
        if description is None:
            assert not given
            continue
        worker_id, members = description.split()
        hosts = ["x-1.x" if i == "0" else f"x-1-{i}.x-1" for i in members]
        assert given == {
            "TPU_WORKER_HOSTNAMES": ",".join(hosts),
            "TPU_WORKER_ID": worker_id,
            "TPU_NAME": "x-1",
            "TPU_PROCESS_ADDRESSES": ",".join(f"{host}:8476" for host in hosts),
            "TPU_PROCESS_PORT": "8476",
        }


def test_each_tpu_container_is_a_process():
    second = variables(pods_of(lws(size=2, workerTemplate=with_tpus(containers=2)))[1], container=1)
    assert (second["TPU_WORKER_ID"], second["TPU_PROCESS_PORT"]) == ("3", "8477")
    assert second["TPU_PROCESS_ADDRESSES"] == "x-1.x:8476,x-1.x:8477,x-1-1.x:8476,x-1-1.x:8477"


def test_the_users_tpu_variables_win():
    [pod] = pods_of(lws(size=1, workerTemplate=with_tpus(TPU_PROCESS_PORT="99")))
    assert variables(pod)["TPU_PROCESS_ADDRESSES"] == "x-1.x:99"
    [pod] = pods_of(lws(size=1, workerTemplate=with_tpus(TPU_WORKER_ID="7")))
    assert [name for name in variables(pod) if name.startswith("TPU_")] == ["TPU_WORKER_ID"]
