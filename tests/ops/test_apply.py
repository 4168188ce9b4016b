"""`apply` changes everything or nothing."""

import asyncio
import json

import pytest

from covey import Cluster
from covey.api.manifest.parse import parse_manifests
from covey.api.objects import resource_version_of
from covey.api.resources import CONFIG_MAPS, PVCS, STATEFUL_SETS
from covey.apiserver.local_client import open_local_client
from covey.ops.apply import apply as apply_documents
from covey.ops.apply_undo import Applied
from tests.support.command import covey
from tests.support.data import claim
from tests.support.manifests import config_map, namespace, pod, service, stateful_set
from tests.support.waiting import until

WIDGETS = """
apiVersion: example.com/v1
kind: Widget
metadata: {name: first}
spec: {size: %s}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: widgets, kind: Widget}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties: {spec: {type: object, properties: {size: {type: integer}}}}
"""


@pytest.fixture(scope="module")
def cluster():
    with Cluster(simulate=True) as cluster:
        yield cluster


def names(cluster, kind, **options):
    return [obj["metadata"]["name"] for obj in cluster.list(kind, **options)]


def inside(obj, name):
    return {**obj, "metadata": {**obj["metadata"], "namespace": name}}


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (stateful_set("web", 1, spec={"replica": 2}), ": spec.replica: unknown field"),
        (stateful_set("web", "two"), "spec.replicas"),
        ({**stateful_set("web", 1), "apiVersion": "apps/v1beta1"}, "a StatefulSet is apps/v1"),
        ({**stateful_set("web", 1), "kind": "StatefullSet"}, "did you mean StatefulSet"),
        (inside(config_map("x"), "nowhere"), 'namespaces "nowhere" not found'),
        (config_map("a/b"), "metadata.name"),
    ],
)
def test_an_error_names_the_file_document_and_cause_and_applies_nothing(cluster, tmp_path, bad, cause):
    path = tmp_path / "app.yaml"
    path.write_text("\n---\n".join(map(json.dumps, [namespace("new"), config_map("fine"), bad])))
    with pytest.raises(Cluster.Error) as refusal:
        cluster.apply(path)
    assert f"{path}, document 3: " in str(refusal.value)
    assert cause in str(refusal.value)
    assert "fine" not in names(cluster, "configmaps")
    assert "new" not in names(cluster, "namespaces")


def test_a_failure_that_only_writing_reveals_is_undone(cluster):
    cluster.apply(config_map("settings", colour="red"))
    rivals = [service(name, type="NodePort", port={"nodePort": 30001}) for name in ("left", "right")]
    with pytest.raises(Cluster.Error, match="already allocated"):
        cluster.apply(config_map("settings", colour="blue"), *rivals)
    assert cluster.get("configmap/settings")["data"] == {"colour": "red"}
    assert names(cluster, "services") == ["kubernetes"]


async def test_the_undo_gets_past_a_controller_that_keeps_writing(tmp_path, monkeypatch):
    async def apply_text(*texts):
        await apply_documents(
            client, parse_manifests("\n---\n".join(texts).encode(), "app.yaml"), "default", print
        )

    async def get_and_be_overtaken(resource, key):
        found = await get(resource, key)
        await client.patch(
            resource, key, {"metadata": {"labels": {"after": str(resource_version_of(found))}}}
        )
        return found

    rivals = [json.dumps(service(name, type="NodePort", port={"nodePort": 30001})) for name in ("a", "b")]
    async with open_local_client(tmp_path) as client:
        await apply_text(WIDGETS % 1)
        get = client.get
        monkeypatch.setattr(client, "get", get_and_be_overtaken)
        with pytest.raises(Cluster.Error, match=r"already allocated\nNothing was applied"):
            await apply_text(WIDGETS % 2, *rivals)
        widgets = await client.list(client.served_resources.find("example.com", "v1", "widgets"))
    assert [widget["spec"] for widget in widgets.items] == [{"size": 1}]


def test_what_kubectl_applies_in_order_applies(cluster):
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "robot"}}
    user = pod("user", spec={"serviceAccountName": "robot"})
    with pytest.raises(Cluster.Error, match=r'"robot" not found\nNothing was applied'):
        cluster.apply(user)
    cluster.apply(account, user)
    assert cluster.get("user")["spec"]["serviceAccountName"] == "robot"

    def on_port(name, port):
        return service(name, type="NodePort", port={"nodePort": port})

    cluster.apply(on_port("giver", 30010))
    cluster.apply(on_port("giver", 30011), on_port("taker", 30010))
    assert cluster.get("svc/taker")["spec"]["ports"][0]["nodePort"] == 30010
    for name in ("svc/giver", "svc/taker"):
        cluster.delete(name)


async def interrupted(client, monkeypatch, objects, after):
    """Apply, and cancel that while the write of `after` is on its way. Returns the last warning."""

    async def patch_and_cancel(resource, key, *arguments, **options):
        if key.name == after and "options" in options and not options["options"].dry_run:
            task.cancel()
        return await patch(resource, key, *arguments, **options)

    patch, warnings = client.patch, []
    monkeypatch.setattr(client, "patch", patch_and_cancel)
    documents = parse_manifests("\n---\n".join(map(json.dumps, objects)).encode(), "app.yaml")
    task = asyncio.create_task(apply_documents(client, documents, "default", warnings.append))
    await asyncio.wait([task])
    assert task.cancelled()
    return warnings[-1]


async def test_an_interrupted_apply_is_undone(client, monkeypatch):
    maps = [config_map(f"c{number}") for number in range(600)]
    assert await interrupted(client, monkeypatch, maps, "c100") == "Interrupted. Nothing was applied."
    assert (await client.list(CONFIG_MAPS)).items == []


async def test_the_undo_spares_a_set_that_would_take_older_claims_along(client, monkeypatch):
    await client.create(PVCS, claim("data-old-0"))
    spec = {
        "volumeClaimTemplates": [claim("data")],
        "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"},
    }
    sets = [stateful_set(name, 1, spec=spec) for name in ("old", "new")]
    warning = await interrupted(client, monkeypatch, sets, "new")
    assert "would delete the claim data-old-0" in warning
    assert warning.endswith("finish the job:\n  statefulset/old created")
    assert [each["metadata"]["name"] for each in (await client.list(STATEFUL_SETS)).items] == ["old"]


def test_namespaces_and_definitions_go_first_wherever_they_stand(cluster):
    with pytest.raises(Cluster.Error, match=r"document 1: .*spec.size"):
        cluster.apply(WIDGETS % "big")
    assert "widgets.example.com" not in names(cluster, "crds")
    cluster.apply(inside(config_map("late"), "team"), namespace("team"), WIDGETS % 3)
    assert "late" in names(cluster, "cm", namespace="team")
    assert cluster.get("widget/first")["spec"] == {"size": 3}


def test_a_change_from_0_to_false_is_reported_as_one():
    before, after = ({"metadata": {"name": "w"}, "spec": {"on": value}} for value in (0, False))
    assert str(Applied(CONFIG_MAPS, before, after)) == "configmap/w configured"


def test_the_command_says_what_changed_and_a_dropped_field_goes(cluster):
    def apply(**data):
        return covey(
            "apply", "--dir", cluster.dir, "-f", "-", input=json.dumps(config_map("c", **data))
        ).stdout

    outcomes = [apply(a="1", b="2"), apply(a="1", b="2"), apply(a="1")]
    assert outcomes == [f"configmap/c {word}\n" for word in ("created", "unchanged", "configured")]
    assert cluster.get("cm/c")["data"] == {"a": "1"}


def test_the_servers_warnings_reach_the_caller(cluster):
    with pytest.warns(UserWarning, match="hostNetwork"):
        cluster.apply(pod("exposed", spec={"hostNetwork": True}))


def test_an_older_version_that_is_still_served_applies(cluster):
    spec = {"scaleTargetRef": {"kind": "Deployment", "name": "d"}, "maxReplicas": 3}
    older = {"apiVersion": "autoscaling/v1", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "h"}}
    with pytest.warns(UserWarning, match="does not act on them"):
        cluster.apply({**older, "spec": spec})
    assert cluster.get("hpa/h")["spec"]["maxReplicas"] == 3


def test_an_object_saved_from_another_cluster_applies_again_and_again(cluster):
    cluster.apply(config_map("saved", colour="red"))
    saved = cluster.get("cm/saved")
    assert {"uid", "resourceVersion", "managedFields"} <= saved["metadata"].keys()
    cluster.delete("cm/saved")
    for colour in ("green", "blue"):
        cluster.apply({**saved, "data": {"colour": colour}})
        assert cluster.get("cm/saved")["data"] == {"colour": colour}


def test_wait_counts_pods_and_not_a_stale_status(cluster):
    cluster.apply(stateful_set("set", 3))
    for _ in range(10):
        cluster.wait("sts/set")
        assert [p["status"]["phase"] for p in cluster.list("pods", "app=set")] == ["Running"] * 3
        cluster.delete("set-1", force=True)


def test_simulation_refuses_faults_that_need_processes(cluster):
    cluster.apply(pod("ghost"))
    with pytest.raises(Cluster.Error, match="under --simulate"):
        cluster.faults.pause("ghost")
    assert cluster.list("faults") == []


def test_why_names_the_nodes_that_keep_a_pod_off():
    with Cluster(simulate=True, nodes=1) as cluster:
        taint = {"key": "gpu", "effect": "NoSchedule"}
        cluster.apply(
            {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "big"}, "spec": {"taints": [taint]}}
        )
        cluster.faults.node_down("node-0")
        cluster.apply(pod("homeless"))
        until(lambda: "big has the taint gpu:NoSchedule" in cluster.why("homeless"))
        assert "node-0 is not ready: stopped by `covey fault node-down`" in cluster.why("homeless")
