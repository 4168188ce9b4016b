"""Twelve operators' definitions, and seeded edits of their samples, on covey and on kube-apiserver."""

import asyncio
import random
from collections import Counter
from contextlib import suppress

import pytest

from bench.operators import definitions_of, operators, samples_of
from covey.api.crds import resources_of
from covey.api.errors import AlreadyExists, ApiError
from covey.api.objects import clone, key_of, with_metadata
from covey.api.resources import CRDS
from covey.api.verbs import FieldValidation, WriteOptions
from covey.client.http import HttpClient
from covey.client.kubeconfig import load_kubeconfig
from tests.support.kubernetes import kubernetes
from tests.support.waiting import eventually

EDITS_PER_SAMPLE = 40
DRY = WriteOptions(dry_run=True, validation=FieldValidation.STRICT)
VALUES = {
    "string": ["", "a", "A b", "1", "10Gi", "5s"],
    "integer": [-1, 0, 1, 3, 70_000],
    "boolean": [True, False],
}


@pytest.fixture(scope="module")
def own_kubeconfig(tmp_path_factory):
    with kubernetes(tmp_path_factory.mktemp("operators")) as kubeconfig:
        yield kubeconfig


def generated(chance, schema, depth=0):
    if "enum" in schema and chance.random() < 0.9:
        return chance.choice(schema["enum"])
    if schema.get("type") == "array":
        return [generated(chance, schema["items"], depth + 1) for _ in range(chance.randint(0, 2))]
    if schema.get("type") == "object":
        fields = schema.get("properties", {})
        chosen = (n for n in fields if n in schema.get("required", ()) or chance.random() < 0.3 / (1 + depth))
        return {name: generated(chance, fields[name], depth + 1) for name in chosen}
    return chance.choice(VALUES.get(schema.get("type"), [1, "1", "50%"]))


def places(value, schema):
    """Each field that the schema allows in an object that exists, three times over if a rule sees it."""
    if isinstance(value, list):
        for item in value:
            yield from places(item, schema.get("items", {}))
    elif isinstance(value, dict):
        for name, child in schema.get("properties", {}).items():
            has_rule = "x-kubernetes-validations" in schema or "x-kubernetes-validations" in child
            yield from [(value, name, child)] * ((1 + 2 * has_rule) * (1 + 3 * (name in value)))
            yield from places(value.get(name), child)


def edited(chance, sample, schema):
    obj = clone(sample)
    for _ in range(chance.randint(1, 2)):
        if found := list(places(obj.get("spec"), schema["properties"].get("spec", {}))):
            holder, name, child = chance.choice(found)
            if name in holder and chance.random() < 0.25:
                del holder[name]
            else:
                holder[name] = generated(chance, child) if chance.random() < 0.95 else [{}]
    return obj


async def verdict(write):
    try:
        return "accepted", (await write).get("spec"), None
    except ApiError as error:
        return "refused", None, str(error)


@pytest.mark.parametrize("operator", operators(), ids=lambda path: path.name.partition(".")[0])
async def test_the_verdicts_agree(client, own_kubeconfig, operator):
    chance, counts, resources = random.Random(operator.name), Counter(), {}
    async with HttpClient(load_kubeconfig(own_kubeconfig)) as upstream:
        for crd in definitions_of(operator):
            for server in (client, upstream):
                with suppress(AlreadyExists):
                    await server.create(CRDS, crd)
            resources |= {(each.api_version, each.kind): each for each in resources_of(crd)}
        for sample in samples_of(operator):
            resource = resources[sample["apiVersion"], sample["kind"]]
            sample = with_metadata(sample, namespace="default" if resource.namespaced else "")
            await eventually(lambda resource=resource: upstream.list(resource))
            stored = [
                await server.create(resource, with_metadata(sample, name="stored"))
                for server in (client, upstream)
            ]
            for _ in range(EDITS_PER_SAMPLE):
                obj = edited(chance, sample, resource.custom["schema"]["openAPIV3Schema"])
                creates = [server.create(resource, obj, DRY) for server in (client, upstream)]
                updates = [
                    server.update(resource, obj | {"metadata": old["metadata"]}, options=DRY)
                    for server, old in zip((client, upstream), stored, strict=True)
                ]
                for writes in (creates, updates):
                    ours, theirs = await asyncio.gather(*map(verdict, writes))
                    assert ours[:2] == theirs[:2], (ours[2], theirs[2])
                    counts[ours[0]] += 1
            for server, obj in zip((client, upstream), stored, strict=True):
                await server.delete(resource, key_of(obj))
    print(dict(counts))
    assert set(counts) == {"accepted", "refused"}
