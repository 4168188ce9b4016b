"""Patches, Tables and protobuf, compared with kube-apiserver's."""

import random
import time
from collections import Counter
from pathlib import Path

import kubernetes
import orjson
import pytest

from covey.api.errors import ApiError
from covey.api.manifest.parse import parse_manifests
from covey.api.objects import Key, dig, name_of
from covey.api.resources import BUILT_IN, DEPLOYMENTS
from covey.api.verbs import PatchType, WriteOptions
from covey.apiserver.protobuf import decode_body
from covey.apiserver.tables import table_of
from covey.client.http import HttpClient
from covey.client.kubeconfig import load_kubeconfig
from tests.apiserver.patch.strategies import deployment

SAMPLES = parse_manifests(Path(__file__).with_name("every_kind.yaml").read_bytes(), "every_kind.yaml")


@pytest.fixture
async def upstream(kube_apiserver):
    async with HttpClient(load_kubeconfig(kube_apiserver)) as connected:
        yield connected


def with_directives(chance, patch):
    pod = patch["spec"]["template"]["spec"]
    names = [container["name"] for container in pod["containers"]]
    if chance.random() < 0.3:
        pod["containers"].append({"name": chance.choice(sorted({*"pqrs"} - {*names})), "$patch": "delete"})
    elif chance.random() < 0.4:
        pod["$setElementOrder/containers"] = [{"name": name} for name in names]
    if "finalizers" not in patch["metadata"]:
        patch["metadata"]["$deleteFromPrimitiveList/finalizers"] = ["a.b/x"]
    return patch


async def outcome(client, key, patch, kind, options):
    try:
        obj = await client.patch(DEPLOYMENTS, key, patch, kind, options=options)
    except ApiError as error:
        return error.code, sorted(error.message.splitlines()) if error.code == 409 else None
    metadata = obj["metadata"]
    owners = {
        (entry["manager"], entry["operation"]): entry["fieldsV1"] for entry in metadata["managedFields"]
    }
    return 200, obj["spec"], metadata.get("labels"), metadata.get("finalizers"), owners


async def test_random_patches_leave_the_same_objects_owners_and_conflicts(client, upstream):
    chance, codes = random.Random(1), Counter()
    for number in range(100):
        key = Key("default", f"patched-{number}")
        for kind in (
            PatchType.APPLY,
            *chance.choices([PatchType.APPLY] * 2 + [PatchType.MERGE, PatchType.STRATEGIC], k=7),
        ):
            patch = deployment(chance, key.name)
            patch = with_directives(chance, patch) if kind is PatchType.STRATEGIC else patch
            force = kind is PatchType.APPLY and chance.random() < 0.6
            request = (key, patch, kind, WriteOptions(field_manager=chance.choice("xy"), force=force))
            expected = await outcome(upstream, *request)
            assert await outcome(client, *request) == expected, request
            codes[expected[0]] += 1
    assert codes[200] > 500
    assert codes[409] > 50


def without_nulls(value):
    if isinstance(value, dict):
        return {name: without_nulls(member) for name, member in value.items() if member is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value


@pytest.mark.parametrize("sample", [document.obj for document in SAMPLES], ids=lambda obj: obj["kind"])
async def test_table_and_protobuf(kube_apiserver, upstream, sample):
    resource = next(resource for resource in BUILT_IN if resource.kind == sample["kind"])
    key = Key("default" if resource.namespaced else "", name_of(sample))
    await upstream.create(
        resource, {**sample, "metadata": {**sample["metadata"], "namespace": key.namespace}}
    )
    if "status" in sample:
        await upstream.patch(resource, key, {"status": sample["status"]}, subresource="status")

    with kubernetes.config.new_client_from_config(str(kube_apiserver)) as api:

        def read(accept):
            headers = {
                "Accept": accept,
                "Authorization": api.configuration.auth_settings()["BearerToken"]["value"],
            }
            url = api.configuration.host + resource.path(*key)
            return api.rest_client.pool_manager.request("GET", url, headers=headers).data

        for _ in range(10):  # The server's own controllers may still be writing the status.
            decoded, obj = (
                decode_body(read("application/vnd.kubernetes.protobuf")),
                orjson.loads(read("application/json")),
            )
            if dig(decoded, "metadata", "resourceVersion") == obj["metadata"]["resourceVersion"]:
                break
        table = orjson.loads(read("application/json;as=Table;v=v1;g=meta.k8s.io"))

    def printed(table):
        cells = zip(table["columnDefinitions"], table["rows"][0]["cells"], strict=True)
        return [(c["name"], c["priority"], cell if c["name"] != "Age" else None) for c, cell in cells]

    assert without_nulls(decoded) == without_nulls(obj)
    assert printed(table_of(resource, [obj], time.time(), "None")) == printed(table)
    await upstream.delete(resource, key)
