"""`covey export`: what it rewrites, what it warns of, and that its output reads back and still runs."""

from contextlib import nullcontext

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from covey.api.errors import CoveyError
from covey.api.manifest.parse import parse_manifests, parse_yaml
from covey.api.manifest.yaml_writer import write_yaml
from covey.api.objects import clone, dig
from covey.api.well_known import AFFINITY, BURST, PROXY_NAME, TOLERATE_UNREADY
from covey.controllers.statefulset.burst_gate_controller import BurstGateController
from covey.controllers.statefulset.controller import StatefulSetController
from covey.ops.export import Concern, check_all, export, export_all
from covey.ops.manifest_files import read_manifests
from tests.support.command import covey
from tests.support.programs import ROOT, public_manifests
from tests.support.set_cluster import run_set_cluster
from tests.support.set_manifests import lws, statefulset, template

GATE = {"name": BURST}
OLD_BURST = "statefulset.alpha.kubernetes.io/burst"


def pods(**spec):
    return template(containers=[{"name": "main", "image": "web:1"}], **spec)


def web(burst=None, pod=(), **spec):
    return statefulset(burst=burst, template=pods(**dict(pod)), **spec)


def container(**fields):
    main = {"name": "main", "image": "web:1", **fields}
    return statefulset(template=template(containers=[main], os={"name": "linux"}))


def documents(*objects):
    return parse_manifests("---\n".join(map(write_yaml, objects)).encode(), "app.yaml")


def thing(api_version, kind, **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": "it"}, **fields}


def service(annotations=None, labels=None, **spec):
    metadata = {"name": "it", "annotations": annotations, "labels": labels}
    metadata = {field: value for field, value in metadata.items() if value}
    return thing("v1", "Service", metadata=metadata, spec={"ports": [{"port": 80}], **spec})


def parallel(burst, *gates):
    return web(burst, {"schedulingGates": list(gates)}, podManagementPolicy="Parallel")


def by_old_name(obj):
    return {**obj, "metadata": {"name": "web", "annotations": {OLD_BURST: "2"}}}


@pytest.mark.parametrize(
    ("obj", "printed"),
    [
        (web(), web()),
        (web("majority"), parallel("majority", GATE)),
        (by_old_name(web()), by_old_name(parallel(None, GATE))),
        (parallel("2", {"name": "a.b/quota"}), parallel("2", {"name": "a.b/quota"}, GATE)),
        (web("2", {"schedulingGates": None}), parallel("2", GATE)),
        (web("2", {"nodeName": "n"}), web("2", {"nodeName": "n"})),
        (lws(burst="1"), lws(burst="1")),
        (service(), service()),
        (service({AFFINITY: "v"}, {"a": "b"}), service({AFFINITY: "v"}, {"a": "b", PROXY_NAME: "covey"})),
        (service({AFFINITY: "v"}, {PROXY_NAME: "other"}), service({AFFINITY: "v"}, {PROXY_NAME: "other"})),
        (service({TOLERATE_UNREADY: "true"}), service(publishNotReadyAddresses=True)),
        (service({TOLERATE_UNREADY: "false", "a": "b"}), service({"a": "b"})),
        (thing("a.b/v1", "Unknown", spec=[None]), thing("a.b/v1", "Unknown", spec=[None])),
    ],
)
def test_rewrites(obj, printed):
    before = clone(obj)
    assert export(obj)[0] == printed
    assert export(printed)[0] == printed
    assert obj == before


@pytest.mark.parametrize(
    ("obj", "warnings"),
    [
        (web(), []),
        (parallel("2", GATE), ["needs `covey operator`"]),
        (service({AFFINITY: "v", TOLERATE_UNREADY: "true"}), ["needs `covey proxy`"]),
        (lws(policy="UniquePerReplica", workerTemplate=pods()), []),
        (thing("batch/v1", "Job", spec={"template": pods(restartPolicy="Never")}), []),
        (web("2"), ["scale-down stops its pods all at once"]),
        (web("2", {"nodeName": "n"}), ["cannot be gated"]),
        (web(updateStrategy={"rollingUpdate": {"maxUnavailable": 2}}), ["MaxUnavailableStatefulSet"]),
        (service({AFFINITY: "v"}, type="NodePort"), ["spec.type: covey proxy serves only the cluster IP"]),
        (service({AFFINITY: "v"}, externalIPs=["192.0.2.1"]), ["spec.externalIPs: covey proxy serves only"]),
        (service({AFFINITY: "v"}, ipFamilyPolicy="PreferDualStack"), ["serves only IPv4"]),
        (service({AFFINITY: "v"}, {PROXY_NAME: "other"}), ["traffic to that proxy"]),
        (lws(policy="LeadersSharedWorkersDedicated", workerTemplate=pods()), ["upstream's refuses it"]),
        (lws(burst="1", workerTemplate=pods()), ["upstream's ignores it"]),
        (statefulset(), ["spec.template.spec.containers[0].image: `host` exists only on covey"]),
        (lws(leaderTemplate=template()), ["leaderTemplate.spec.containers[0]", "workerTemplate.spec.cont"]),
        (web(pod={"initContainers": [{"name": "i", "image": "host"}]}), ["initContainers[0].image"]),
        (web(pod={"volumes": [{"name": "v", "hostPath": {"path": "/v"}}]}), ["volumes[0].hostPath"]),
        (thing("v1", "Node"), ["leave virtual nodes out"]),
        (thing("covey.internal/v1", "Fault"), ["exists only on covey"]),
        (thing("networking.k8s.io/v1", "Ingress"), []),
        (web(pod={"hostNetwork": True, "priorityClassName": "high"}), []),
        (web(pod={"volumes": [{"name": "v", "nfs": {"server": "s", "path": "/"}}]}), []),
        (container(resources={"limits": {"memory": "1Gi", "hugepages-2Mi": "2Mi"}}), []),
        (container(lifecycle={"stopSignal": "SIGINT"}), ["Kubernetes 1.34 drops this field"]),
        (container(env=[{"name": "A"}, {"name": "A"}]), ["hides previous definition"]),
        (service({"covey/afinity": "v"}), ["did you mean covey/affinity?"]),
        (service({BURST: "2"}), ["only in the metadata of a StatefulSet"]),
        (lws("x" * 55, workerTemplate=pods()), ["too long for upstream's controller"]),
        (
            web("2") | {"apiVersion": "apps.example.com/v1"},
            ["has no effect on a StatefulSet of apps.example"],
        ),
        (thing("autoscaling/v9", "HorizontalPodAutoscaler"), []),
    ],
)
def test_warnings(obj, warnings):
    found = [finding.text for finding in export(obj)[1]]
    for warning in warnings:
        assert [text for text in found if warning in text], found
    assert bool(found) == bool(warnings)


def test_every_invalid_document_is_named():
    objects = (web("most"), web(), service({AFFINITY: "v"}, clusterIP="None"), web(replica=1))
    with pytest.raises(CoveyError, match=r"(?s)document 1: .*most.*document 3: .*document 4: .*replica"):
        export_all(documents(*objects))


def test_what_needs_the_operator_and_the_proxy_is_said_first():
    objects = (thing("v1", "Node"), web("2", {"priorityClassName": "high"}), service({AFFINITY: "v"}))
    operator, proxy, *others = export_all(documents(*objects))[1]
    assert operator.text.startswith(
        "app.yaml, document 2: the scheduling gate covey/burst needs `covey operator`"
    )
    assert proxy.text.startswith(f"app.yaml, document 3: the label {PROXY_NAME} needs `covey proxy`")
    assert [finding.concern for finding in others] == [Concern.DIFFERENCE] * 2


@pytest.mark.parametrize(
    ("obj", "meant"),
    [
        (web("2") | {"kind": "statefulset"}, "StatefulSet in apps/v1"),
        (web() | {"kind": "StatefulSets"}, "StatefulSet in apps/v1"),
        (web() | {"apiVersion": "Apps/v1"}, "StatefulSet in apps/v1"),
        (web("2") | {"apiVersion": "apps/v1beta2"}, "StatefulSet in apps/v1"),
        (web("2") | {"apiVersion": "v1"}, "StatefulSet in apps/v1"),
        (service({AFFINITY: "v"}) | {"kind": "svc"}, "Service in v1"),
        (lws() | {"kind": "Leaderworkerset"}, "LeaderWorkerSet in leaderworkerset.x-k8s.io/v1"),
    ],
)
def test_a_misspelt_kind_is_an_error_that_names_the_right_one(obj, meant):
    with pytest.raises(CoveyError, match=f"document 1: unknown kind .* did you mean {meant}"):
        export_all(documents(obj))


@pytest.mark.parametrize(
    ("obj", "differences"),
    [
        (web("2", podManagementPolicy="Parallel"), 0),
        (service({AFFINITY: "v", TOLERATE_UNREADY: "true"}), 0),
        (lws(burst="1", policy="LeadersSharedWorkersDedicated", workerTemplate=pods()), 0),
        (web(updateStrategy={"rollingUpdate": {"maxUnavailable": 1}}), 0),
        (web(updateStrategy={"rollingUpdate": {"maxUnavailable": 2}}), 1),
        (web("2"), 1),
        (web("2", {"nodeName": "n"}), 1),
        (service({AFFINITY: "v"}, type="NodePort", ipFamilyPolicy="PreferDualStack"), 2),
        (container(lifecycle={"stopSignal": "SIGINT"}), 1),
        (statefulset(), 1),
        (thing("covey.internal/v1", "Fault"), 1),
    ],
)
def test_check_counts_only_what_the_operator_and_the_proxy_cannot_mend(obj, differences):
    with pytest.raises(CoveyError) if differences else nullcontext() as raised:
        check_all(documents(obj))
    assert (str(raised.value).count("app.yaml, document 1: ") if raised else 0) == differences


def test_real_manifests_read_back_and_export_to_themselves():
    examples = {*(ROOT / "examples").rglob("*.yaml")} - {*(ROOT / "examples").glob("*/chart/**/*.yaml")}
    for path in [*sorted(examples), *public_manifests()[::8]]:
        objects, _ = export_all(read_manifests([str(path)]))
        printed = "---\n".join(map(write_yaml, objects)).encode()
        assert export_all(parse_manifests(printed, "-"))[0] == objects, path


TRICKY = ["yes", "n", "~", "null", "0o17", "1e3", "1_0", "12:30", "2001-01-01", ".inf", "<<", "=", "", " a\n"]


@settings(max_examples=60)
@given(st.lists(st.sampled_from(TRICKY) | st.text() | st.text("a \n#:-\t\x1b\x85'\"")))
def test_text_stays_text(texts):
    obj = {"data": {text: text for text in texts}}
    printed = write_yaml(obj)
    assert parse_yaml(printed.encode()) == yaml.safe_load(printed) == obj
    assert printed.replace("\n", "").isprintable()


def test_the_command_prints_all_or_nothing():
    done = covey("export", "-f", "-", input=write_yaml(statefulset(burst="2")))
    assert dig(parse_yaml(done.stdout.encode()), "spec", "template", "spec", "schedulingGates") == [GATE]
    assert done.stderr.count("Warning: ") == 3
    done = covey("export", "-f", "-", input=f"{write_yaml(web())}---\n{write_yaml(web('0'))}", code=1)
    assert (done.stdout, "document 2" in done.stderr) == ("", True)


def test_check_prints_no_manifest():
    done = covey("export", "--check", "-f", "-", input=write_yaml(parallel("2")))
    assert (done.stdout, done.stderr) == ("", "")
    done = covey("export", "--check", "-f", "-", input=write_yaml(web("2")), code=1)
    assert (done.stdout, "spec.podManagementPolicy" in done.stderr) == ("", True)


async def test_an_exported_set_bursts_on_the_embedded_cluster(client):
    async with run_set_cluster(client, StatefulSetController, BurstGateController) as cluster:
        cluster.unready.add("1")
        created = await cluster.create(export(web("2", replicas=4))[0])
        await cluster.status(created, replicas=2)
        cluster.release("1")
        await cluster.rolled_out(created)
        assert cluster.take_history() == "+web-0 +web-1 +web-2 +web-3"
