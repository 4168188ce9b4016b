"""Pruning, defaulting and validation of custom resources, on both covey and kube-apiserver."""
# ruff: noqa: E501 (a row a line)

import pytest

from covey.api.crds import resources_of
from covey.api.errors import Invalid
from covey.api.verbs import WriteOptions
from tests.api.validation.cases import short
from tests.api.validation.objects import load, make

SCHEMA = load(r"""
type: object
properties:
  count: {type: integer, minimum: 1, maximum: 10, exclusiveMaximum: true}
  ratio: {type: number, multipleOf: 0.5}
  word: {type: string, pattern: '^[[:lower:]]+$', minLength: 2, maxLength: 3}
  host: {type: string, pattern: '^([a-z0-9]+[.-]?)*$'}
  title: {type: string, pattern: '^(?i)a\pL+$'}
  colour: {type: string, enum: [red, green]}
  when: {type: string, format: date-time}
  port: {x-kubernetes-int-or-string: true}
  maybe: {type: string, nullable: true}
  tags: {type: array, items: {type: string}, maxItems: 2, x-kubernetes-list-type: set}
  sizes: {type: object, additionalProperties: {type: integer}}
  free: {type: object, x-kubernetes-preserve-unknown-fields: true, properties: {known: {type: object}}}
  inner: {type: object, x-kubernetes-embedded-resource: true, properties: {spec: {type: string}}}
  either: {type: object, properties: {a: {type: string}, b: {type: string}}, oneOf: [{required: [a]}, {required: [b]}]}
  nested: {type: object, properties: {deep: {type: object, default: {}, properties: {size: {type: integer, default: 3}}}}}
  peers:
    type: array
    x-kubernetes-list-type: map
    x-kubernetes-list-map-keys: [name]
    items: {type: object, required: [name], properties: {name: {type: string}, role: {type: string, default: peer}}}
""")
DEFINITION = make(
    "CustomResourceDefinition", "name: widgets.example.com, spec.names: {plural: widgets, kind: Widget}"
)
DEFINITION["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"] = {"spec": SCHEMA}
[WIDGETS] = resources_of(DEFINITION)

# fmt: off
#: (spec as written, spec as stored, the unknown fields)
SHAPED = [
    ("{count: 9, ratio: 1.5, word: ab, port: http, when: '2024-01-02T03:04:05+01:00', either: {a: x}}", None, []),
    ("{port: 80, maybe: null, tags: [], sizes: {a: 0}, free: {a: [null, {b: null}]}}", None, []),
    ("{host: a-b.c, title: Aéß}", None, []),
    ("{colour: null, stray: 1}", "{}", ["spec.stray"]),
    ("{free: {known: {stray: 1}, other: 1}}", "{free: {known: {}, other: 1}}", ["spec.free.known.stray"]),
    ("{nested: {}}", "{nested: {deep: {size: 3}}}", []),
    ("{nested: {deep: {size: null}}}", "{nested: {deep: {size: 3}}}", []),
    ("{peers: [{name: a, stray: 1}]}", "{peers: [{name: a, role: peer}]}", ["spec.peers[0].stray"]),
    ("{inner: {apiVersion: v1, kind: A, metadata: {name: a, stray: 1}}}", "{inner: {apiVersion: v1, kind: A, metadata: {name: a}}}", ["spec.inner.metadata.stray"]),
]

REFUSED = [
    ("{count: x}", 'spec.count: Invalid value: "string": spec.count in body must be of type integer: "string"'),
    ("{count: true}", "must be of type integer"),
    ("{count: 1.5}", "must be of type integer"),
    ("{count: 0}", "spec.count: Invalid value: 0: spec.count in body should be greater than or equal to 1"),
    ("{count: 10}", "spec.count in body should be less than 10"),
    ("{ratio: 0.3}", "spec.ratio in body should be a multiple of 0.5"),
    ("{word: a}", "spec.word in body should be at least 2 chars long"),
    ("{word: abcd}", "may not be more than 3"),
    ('{word: "ab\\n"}', "spec.word in body should match '^[[:lower:]]+$'"),
    (f"{{host: {'a' * 200}_}}", "spec.host in body should match"),  # a backtracking engine never finishes
    ("{title: A1}", "spec.title in body should match"),
    ("{colour: blue}", 'spec.colour: Unsupported value: "blue": supported values: "red", "green"'),
    ("{when: noon}", "spec.when in body must be of type date-time"),
    ("{port: [1]}", "must be of type integer,string"),
    ("{tags: [a, b, c]}", "spec.tags: Too many: 3: must have at most 2 items"),
    ("{tags: [a, a]}", 'spec.tags[1]: Duplicate value: "a"'),
    ("{tags: [null]}", 'must be of type string: "null"'),
    ("{sizes: {a: x}}", "spec.sizes.a in body must be of type integer"),
    ("{either: {a: x, b: x}}", "must validate one and only one schema (oneOf)"),
    ("{peers: [{}]}", "spec.peers[0].name: Required value"),
    ("{peers: [{name: a}, {name: a, role: b}]}", 'spec.peers[1]: Duplicate value: {"name":"a"}'),
]
# fmt: on


def widget(spec):
    return {
        "apiVersion": "example.com/v1",
        "kind": "Widget",
        "metadata": {"name": "a", "namespace": "default"},
        "spec": load(spec),
    }


class SharedCustomResourceTests:
    """Needs a fixture `client` whose server has DEFINITION."""

    @pytest.mark.parametrize(("written", "stored", "unknown"), SHAPED, ids=short)
    async def test_shaped(self, client, written, stored, unknown):
        warnings = []
        created = await client.create(
            WIDGETS, widget(written), WriteOptions(dry_run=True, on_warning=warnings.append)
        )
        assert created["spec"] == load(stored or written)
        assert warnings == [f'unknown field "{path}"' for path in unknown]

    @pytest.mark.parametrize(("written", "message"), REFUSED, ids=short)
    async def test_refused(self, client, written, message):
        with pytest.raises(Invalid) as refusal:
            await client.create(WIDGETS, widget(written), WriteOptions(dry_run=True))
        assert message in refusal.value.message
