"""Decoding and validation accept any input or raise a 4xx error, and never mutate the input."""

import copy
import random

import pytest

from covey.api.crds import leader_worker_set_crd, resources_of
from covey.api.errors import BadRequest, Invalid
from covey.api.quantities import canonical_quantity, parse_quantity
from covey.api.validation import decode_and_default, validate
from covey.api.verbs import FieldValidation
from covey.apiserver.admission.chain import admit
from tests.api.validation import cases, custom_resource_cases
from tests.api.validation.objects import RESOURCES, make

_ODD = [
    None,
    True,
    False,
    0,
    -1,
    1,
    2**31,
    2**63 - 1,
    0.5,
    "",
    "x",
    "0%",
    "..",
    "é\n\0",
    [],
    {},
    [None],
    [{}],
    {"": {}},
]
_SAMPLES = [
    *[make(kind, changes) for kind, changes in cases.ACCEPTED if len(changes) < 1000] * 5,
    *(make(kind, row[0]) for kind, rows in cases.REFUSED.items() for row in rows if len(row[0]) < 1000),
    *(custom_resource_cases.widget(row[0]) for row in custom_resource_cases.SHAPED),
    *[custom_resource_cases.DEFINITION, leader_worker_set_crd()] * 3,
]


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def damaged(obj, chance):
    obj = copy.deepcopy(obj)
    for _ in range(chance.choice((1, 1, 2, 3))):
        parent, key = chance.choice(list(places(obj)))
        donor, donated = chance.choice(list(places(obj)))
        parent[key] = copy.deepcopy(chance.choice([*_ODD, donor[donated]]))
    return obj


def admitted(resource, obj, old=None):
    sent = copy.deepcopy(obj)
    try:
        stored = decode_and_default(resource, obj, FieldValidation.WARN, len)
        admit(resource, stored, creating=old is None)
        validate(resource, stored, old, "", len)
    except (BadRequest, Invalid):
        stored = None
    assert obj == sent
    return stored


@pytest.mark.parametrize("seed", range(2))
def test_damaged_objects(seed):
    chance, accepted = random.Random(seed), 0
    for _ in range(600):
        sample = chance.choice(_SAMPLES)
        resource = RESOURCES.get(sample["kind"], custom_resource_cases.WIDGETS)
        old = admitted(resource, sample) if chance.random() < 0.5 else None
        if stored := admitted(resource, damaged(sample, chance), old):
            accepted += 1
            assert decode_and_default(resource, stored, FieldValidation.STRICT, len) == stored
            for served in resources_of(stored) if sample["kind"] == "CustomResourceDefinition" else ():
                for row in custom_resource_cases.SHAPED:  # an accepted schema must also be usable
                    admitted(served, custom_resource_cases.widget(row[0]))
    assert accepted > 10


@pytest.mark.parametrize("kind", ["ControllerRevision", "LeaderWorkerSet", "CustomResourceDefinition"])
def test_deep_nesting_is_refused(kind):
    deep = {}
    for _ in range(2000):
        deep = {"not": deep}
    obj = make(kind) | {"data": deep}
    if kind == "CustomResourceDefinition":
        obj["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = deep
    with pytest.raises(BadRequest, match="nested more than 100 levels deep"):
        decode_and_default(RESOURCES[kind], obj, FieldValidation.IGNORE, len)


@pytest.mark.parametrize(
    ("written", "canonical"),
    [
        (0.5, "500m"),
        ("1000m", "1"),
        ("1024Mi", "1Gi"),
        ("1.5Gi", "1536Mi"),
        (2000, "2k"),
        ("+01", "1"),
        ("12e2", "1200"),
    ],
)
def test_quantities_are_canonical_and_keep_their_value(written, canonical):
    assert canonical_quantity(written) == canonical
    assert parse_quantity(written) == parse_quantity(canonical)
