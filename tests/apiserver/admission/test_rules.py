"""Validation rules, ratcheting and defaults of custom resources."""

import pytest

from covey.api.errors import Invalid
from covey.api.objects import Key
from covey.api.resources import CRDS, MUTATING_WEBHOOKS
from covey.api.verbs import PatchType
from tests.support.waiting import eventually
from tests.support.webhooks import DRY, add, rule

INTEGER, TEXT = {"type": "integer"}, {"type": "string", "maxLength": 40}
SPEC = "/spec/versions/0/schema/openAPIV3Schema/properties/spec"


def checked(schema, *rules):
    return schema | {
        "x-kubernetes-validations": [each if isinstance(each, dict) else {"rule": each} for each in rules]
    }


def fields(**properties):
    return {"type": "object", "properties": properties}


def items(schema, kind="atomic", *keys):
    listed = {"type": "array", "items": schema, "maxItems": 10, "x-kubernetes-list-type": kind}
    return listed | ({"x-kubernetes-list-map-keys": keys} if keys else {})


def version(spec, **others):
    return {"name": "v1", "schema": {"openAPIV3Schema": fields(spec=spec)}, **others}


async def redefine(sandbox, widgets, spec):
    await sandbox.client.patch(
        CRDS, Key("", widgets.id), [{"op": "add", "path": SPEC, "value": spec}], PatchType.JSON
    )


async def refusal(write):
    try:
        await write
    except Invalid as error:
        return str(error).partition("is invalid: ")[2]
    return None


KEYED = items(checked(fields(k=INTEGER, v=INTEGER) | {"required": ["k"]}, "self.v >= oldSelf.v"), "map", "k")
CASES = [  # a field's schema, its old value, its new one, and how the message ends
    (checked(INTEGER, "self > 1"), None, 1, "failed rule: self > 1"),
    (
        checked(INTEGER, {"rule": "self > 1", "message": "more", "reason": "FieldValueForbidden"}),
        None,
        1,
        "Forbidden: more",
    ),
    (checked(TEXT, {"rule": "false", "messageExpression": "'not ' + self"}), None, "a", ": not a"),
    (
        checked(fields(a=TEXT), {"rule": "false", "messageExpression": "self.a", "message": "m"}),
        None,
        {},
        ": m",
    ),
    (checked(fields(a=INTEGER), "self.a > 0"), None, {}, "no such key: a evaluating rule: self.a > 0"),
    (
        checked(
            fields(a=INTEGER), {"rule": "has(self.a)", "fieldPath": ".a", "reason": "FieldValueRequired"}
        ),
        None,
        {},
        "spec.f.a: Required value: failed rule: has(self.a)",
    ),
    (checked(INTEGER, "self == oldSelf"), None, 1, None),
    (checked(INTEGER, "self == oldSelf"), 1, 2, "failed rule: self == oldSelf"),
    (
        checked(INTEGER, {"rule": "oldSelf.hasValue() || self == 1", "optionalOldSelf": True}),
        None,
        2,
        "self == 1",
    ),
    (checked(INTEGER, {"rule": "self > oldSelf.orValue(9)", "optionalOldSelf": True}), 10, 11, None),
    (checked(items(INTEGER, "set"), "self == oldSelf"), [1, 2], [2, 1], None),
    (checked(items(INTEGER), "self == oldSelf"), [1, 2], [2, 1], "self == oldSelf"),
    (KEYED, [{"k": 1, "v": 5}, {"k": 2, "v": 1}], [{"k": 2, "v": 2}, {"k": 3, "v": 0}], None),
    (
        KEYED,
        [{"k": 1, "v": 5}, {"k": 2, "v": 1}],
        [{"k": 2, "v": 2}, {"k": 1, "v": 4}],
        "self.v >= oldSelf.v",
    ),
    (checked({"type": "number"}, "self / 2.0 == 0.5"), None, 1, None),
    (
        checked(TEXT | {"format": "date-time"}, "self.getFullYear() == 2020"),
        None,
        "2020-05-01T00:00:00Z",
        None,
    ),
    (checked(TEXT | {"format": "duration"}, "self > duration('1h')"), None, "1h30m", None),
    (checked(TEXT | {"format": "byte"}, "self == b'a'"), None, "YQ==", None),
    (
        checked(fields(**{"a-b": INTEGER, "in": INTEGER}), "self.a__dash__b == self.__in__"),
        None,
        {"a-b": 1, "in": 1},
        None,
    ),
    (checked(fields(a=INTEGER | {"nullable": True}), "!has(self.a)"), None, {"a": None}, None),
    (checked({"x-kubernetes-int-or-string": True}, "type(self) == string"), None, 1, "type(self) == string"),
]


async def test_rules(sandbox):
    (widgets,) = await sandbox.define(version(fields(**{f"f{n}": case[0] for n, case in enumerate(CASES)})))
    for number, (schema, old, new, ending) in enumerate(CASES):
        name = f"f{number}"
        if old is None:
            found = await refusal(sandbox.create(widgets, name, spec={name: new}))
        else:
            await sandbox.create(widgets, name, spec={name: old})
            found = await refusal(sandbox.patch(widgets, {"spec": {name: new}}, name=name))
        assert (found and found.replace(name, "f")[-len(ending or found) :]) == ending, (schema, found)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (checked(INTEGER, "self >"), "compilation failed"),
        (checked(INTEGER, "nothing(self)"), "undeclared reference to 'nothing'"),
        (checked(INTEGER, "1"), "must evaluate to"),
        (checked(fields(a=fields(b=INTEGER)), "self.a.c == 1"), "undefined field 'c'"),
        (checked(INTEGER, {"rule": "true", "messageExpression": "1"}), "must evaluate to"),
        (items(checked(INTEGER, "self == oldSelf")), "oldSelf cannot be used on the uncorrelatable portion"),
    ],
)
async def test_a_rule_that_does_not_compile_is_refused_with_its_definition(sandbox, spec, message):
    assert message in await refusal(sandbox.define(version(spec)))


async def test_what_a_write_leaves_alone_may_stay_invalid(sandbox):
    (widgets,) = await sandbox.define(version(fields(a=INTEGER, b=INTEGER, c=INTEGER)))
    await sandbox.create(widgets, spec={"a": 9, "b": 9})
    await redefine(
        sandbox, widgets, fields(a=INTEGER | {"maximum": 5}, b=checked(INTEGER, "self < 5"), c=INTEGER)
    )
    await eventually(lambda: refusal(sandbox.create(widgets, "new", options=DRY, spec={"a": 9})))
    await sandbox.patch(widgets, {"spec": {"c": 1}})
    for field in "ab":
        assert f"spec.{field}" in await refusal(sandbox.patch(widgets, {"spec": {field: 8}}))


async def test_a_read_has_the_defaults_and_the_fields_of_the_current_schema(sandbox):
    (widgets,) = await sandbox.define(version(fields(a=INTEGER, gone=INTEGER)))
    await sandbox.create(widgets, spec={"a": 1, "gone": 1})
    await redefine(sandbox, widgets, fields(a=INTEGER, b=INTEGER | {"default": 2}))

    async def is_current():
        read = [await sandbox.client.get(widgets, sandbox.key()), *(await sandbox.client.list(widgets)).items]
        return [each["spec"] for each in read] == [{"a": 1, "b": 2}] * 2

    await eventually(is_current)


async def test_a_hook_may_supply_a_required_field(sandbox):
    (widgets,) = await sandbox.define(version(fields(a=INTEGER) | {"required": ["a"]}))
    await sandbox.install(
        MUTATING_WEBHOOKS,
        sandbox.hook("fill", lambda _: add("/spec/a", 1), rule("widgets", group=widgets.group)),
    )
    assert (await sandbox.create(widgets, spec={}))["spec"] == {"a": 1}


async def test_a_scalable_resource_has_no_negative_replicas(sandbox):
    scale = {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"}
    (widgets,) = await sandbox.define(version(fields(replicas=INTEGER), subresources={"scale": scale}))
    found = await refusal(sandbox.create(widgets, spec={"replicas": -1}))
    assert found == ".spec.replicas: Invalid value: -1: should be a non-negative integer"
