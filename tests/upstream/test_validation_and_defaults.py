"""Compares covey's validation, defaults and YAML parsing with those of kube-apiserver and kubectl."""

import json
import re
import subprocess

import pytest

from covey.api.crds import leader_worker_set_crd
from covey.api.objects import with_metadata
from covey.client.http import HttpClient
from covey.client.kubeconfig import load_kubeconfig
from covey.ops.manifest_files import read_manifests
from tests.api.manifest import yaml_cases
from tests.api.validation.cases import ACCEPTED, DRY, SharedValidationTests, short
from tests.api.validation.custom_resource_cases import DEFINITION, SharedCustomResourceTests
from tests.api.validation.objects import RESOURCES, changed, make
from tests.support.programs import program, public_manifests


def kubectl(kubeconfig, *args, input=None, check=True):
    argv = [program("kubectl"), "--kubeconfig", kubeconfig, "--cache-dir", kubeconfig.parent / "cache", *args]
    result = subprocess.run(argv, input=input, capture_output=True)
    assert not check or result.returncode == 0, result.stderr.decode()
    return result


def objects_in(output):
    return [json.loads(text) for text in re.findall(r"(?ms)^\{$.*?^\}$", output.decode())]


@pytest.fixture(scope="module")
def prepared(kube_apiserver):
    for crd in (leader_worker_set_crd(), DEFINITION):
        kubectl(kube_apiserver, "apply", "-f", "-", input=json.dumps(crd).encode())
        kubectl(kube_apiserver, "wait", "--for=condition=Established", f"crd/{crd['metadata']['name']}")
    return kube_apiserver


@pytest.fixture
async def upstream(prepared):
    async with HttpClient(load_kubeconfig(prepared)) as client:
        yield client


class TestCustomResources(SharedCustomResourceTests):
    @pytest.fixture
    def client(self, upstream):
        return upstream


class TestBuiltInKinds(SharedValidationTests):
    @pytest.fixture
    def client(self, upstream):
        return upstream


def comparable(obj):
    """Without what each server makes up: identities, times, addresses and node ports."""
    body = {field: value for field, value in obj.items() if field not in ("metadata", "status")}
    body["labels"] = obj["metadata"].get("labels")
    text = json.dumps(body).replace(obj["metadata"]["uid"], "UID")
    text = re.sub(r'"10\.96\.\d+\.\d+"', '"CLUSTER-IP"', text)
    text = re.sub(r'("nodePort"|"healthCheckNodePort"): \d+', r"\1: 0", text)
    # Kubernetes keeps the nulls in a LeaderWorkerSet's templates, which its definition leaves open.
    return json.loads(text, object_hook=lambda found: {k: v for k, v in found.items() if v is not None})


@pytest.mark.parametrize(("kind", "changes"), ACCEPTED, ids=short)
async def test_reads_back_the_same(client, upstream, kind, changes):
    obj = make(kind, changes)
    if kind == "Pod":  # a kube-apiserver without controllers runs no ServiceAccount admission
        obj = changed(obj, "spec.serviceAccountName: default, spec.automountServiceAccountToken: false")
    ours, theirs = [await server.create(RESOURCES[kind], obj, DRY) for server in (client, upstream)]
    assert comparable(ours) == comparable(theirs)


@pytest.mark.parametrize("path", public_manifests(), ids=lambda path: path.stem)
async def test_public_manifests_read_back_the_same(client, upstream, prepared, path):
    """kubectl reads the file for Kubernetes, and covey reads it for itself."""
    as_kubectl_reads = objects_in(
        kubectl(prepared, "annotate", "--local", "-f", path, "x-", "-o", "json").stdout
    )
    documents = read_manifests([str(path)])
    assert len(documents) == len(as_kubectl_reads)
    for document, obj in zip(documents, as_kubectl_reads, strict=True):
        resource = RESOURCES[obj["kind"]]
        namespace = "default" if resource.namespaced else ""
        ours, theirs = [
            await server.create(resource, with_metadata(body, namespace=namespace), DRY)
            for server, body in ((client, document.obj), (upstream, obj))
        ]
        assert comparable(ours) == comparable(theirs), document.where


def read_by_kubectl(tmp_path, data, check=True):
    arguments = ("annotate", "--local", "-f", "-", "x-", "-o", "json")
    return kubectl(tmp_path / "none", *arguments, input=data, check=check)


@pytest.fixture
def no_cluster(tmp_path):
    (tmp_path / "none").touch()
    return tmp_path


@pytest.mark.parametrize(("text", "value"), yaml_cases.VALUES.items(), ids=short)
def test_kubectl_reads_values_so(no_cluster, text, value):
    [obj] = objects_in(read_by_kubectl(no_cluster, f"{yaml_cases.HEAD}value: {text}".encode()).stdout)
    assert json.dumps(obj["value"], sort_keys=True) == json.dumps(value, sort_keys=True)


@pytest.mark.parametrize("text", yaml_cases.BAD_VALUES, ids=short)
def test_kubectl_refuses_these_values(no_cluster, text):
    result = read_by_kubectl(no_cluster, f"{yaml_cases.HEAD}value: {text}".encode(), check=False)
    assert b"error parsing" in result.stderr or b"separator" in result.stderr


@pytest.mark.parametrize("name", yaml_cases.FILES)
def test_kubectl_reads_files_so(no_cluster, name):
    data, value = yaml_cases.FILES[name]
    objects = objects_in(read_by_kubectl(no_cluster, data).stdout)
    assert [obj["metadata"]["name"] for obj in objects] == ["a", "b"]
    assert objects[0].get("value") == value
