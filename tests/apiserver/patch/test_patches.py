from collections import Counter
from contextlib import suppress
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from covey.api.crds import leader_worker_set_crd, resources_of
from covey.api.errors import ApiError, BadRequest, Invalid, TooLarge, UnsupportedMediaType
from covey.api.objects import Key, clone
from covey.api.resources import DEPLOYMENTS, PODS
from covey.api.verbs import PatchType, WriteOptions
from covey.apiserver.patch import apply_patch
from tests.apiserver.patch.strategies import damaged_deployments, deployment, deployments, junk, words

DOCUMENT = {"a": {"b/~": 1}, "list": [1, 2]}


def json_patched(*operations):
    return apply_patch(PODS, DOCUMENT, list(operations), PatchType.JSON)


@pytest.mark.parametrize(
    ("operation", "changed"),
    [
        ({"op": "add", "path": "/list/-", "value": 3}, {"list": [1, 2, 3]}),
        ({"op": "add", "path": "/list/0", "value": 3}, {"list": [3, 1, 2]}),
        ({"op": "remove", "path": "/list/-1"}, {"list": [1]}),
        ({"op": "remove", "path": "/a/b~1~0"}, {"a": {}}),
        ({"op": "replace", "path": "/list/1", "value": 5}, {"list": [1, 5]}),
        ({"op": "replace", "path": "/new", "value": 5}, {"new": 5}),
        ({"op": "move", "from": "/list/0", "path": "/list/1"}, {"list": [2, 1]}),
        ({"op": "copy", "from": "/list", "path": "/a"}, {"a": [1, 2]}),
        ({"op": "test", "path": "/list", "value": [1, 2]}, {}),
        ({"op": "test", "path": "/missing", "value": None}, {}),
    ],
)
def test_json_patch(operation, changed):
    assert json_patched(operation) == DOCUMENT | changed


@pytest.mark.parametrize(
    ("operation", "cause"),
    [
        ({"op": "test", "path": "/list/0", "value": True}, "the value is not true"),
        ({"op": "remove", "path": "/missing"}, 'no member "missing"'),
        ({"op": "add", "path": "/missing/x", "value": 1}, 'no object or list at "missing"'),
        ({"op": "add", "path": "/list/3", "value": 1}, '"3" is not an index'),
        ({"op": "move", "from": "/a", "path": "/a/inner"}, 'no object or list at "a"'),
        ({"op": "add", "path": "list", "value": 1}, "not a JSON pointer"),
        ({"op": "swap", "path": "/a"}, "op must be"),
        ({"op": "remove", "path": ""}, "must leave an object"),
    ],
)
def test_json_patch_names_what_failed(operation, cause):
    with pytest.raises(Invalid, match=cause):
        json_patched(operation)


def test_json_patch_bounds_its_work():
    with pytest.raises(TooLarge, match="10000"):
        json_patched(*[{"op": "test", "path": "/x"}] * 10_001)
    with pytest.raises(Invalid, match="copies add more than"):
        json_patched(*[{"op": "copy", "from": "/list", "path": "/list/-"}] * 100)
    bury = [
        {"op": "add", "path": "/b", "value": {}},
        {"op": "move", "from": "/a", "path": "/b/a"},
        {"op": "move", "from": "/b", "path": "/a"},
    ]
    with pytest.raises(BadRequest, match="nested too deeply"):
        json_patched(*bury * 3000)


def test_merge_patch_merges_objects_and_replaces_lists():
    patch = {"a": {"b/~": None, "c": {"d": None}}, "list": [3]}
    assert apply_patch(PODS, DOCUMENT, patch, PatchType.MERGE) == {"a": {"c": {}}, "list": [3]}


def named(names):
    return [{"name": name} for name in names]


@pytest.mark.parametrize(
    ("patch", "after"),
    [
        ({"containers": named("d")}, "dabc"),
        ({"containers": named("ca")}, "bca"),
        ({"containers": [{"name": "b", "$patch": "delete"}]}, "ac"),
        ({"containers": [*named("d"), {"$patch": "replace"}]}, "d"),
        ({"$setElementOrder/containers": named("cba")}, "cba"),
        ({"$setElementOrder/containers": named("acd"), "containers": named("d")}, "abcd"),
        ({"$patch": "replace", "containers": named("d")}, "d"),
    ],
)
def test_strategic_patch_orders_a_keyed_list(patch, after):
    pod = {"spec": {"containers": named("abc")}}
    assert apply_patch(PODS, pod, {"spec": patch}, PatchType.STRATEGIC) == {
        "spec": {"containers": named(after)}
    }


def test_strategic_directives():
    pod = {
        "metadata": {"finalizers": ["x", "y"]},
        "spec": {"volumes": [{"name": "v", "emptyDir": {}}], "tolerations": [{"key": "a"}]},
    }
    volume = {"name": "v", "secret": {"secretName": "s"}}
    patch = {
        "metadata": {"$deleteFromPrimitiveList/finalizers": ["x"], "finalizers": ["z"]},
        "spec": {"volumes": [{"$retainKeys": ["name", "secret"], **volume}], "tolerations": [{"key": "b"}]},
    }
    assert apply_patch(PODS, pod, patch, PatchType.STRATEGIC) == {
        "metadata": {"finalizers": ["z", "y"]},
        "spec": {"volumes": [volume], "tolerations": [{"key": "b"}]},
    }


def test_strategic_patch_names_a_missing_merge_key():
    with pytest.raises(BadRequest, match=r"\.spec\.containers.*merge key: name"):
        apply_patch(PODS, {"spec": {"containers": []}}, {"spec": {"containers": [{}]}}, PatchType.STRATEGIC)


def test_strategic_patch_bounds_repeated_keys():
    pod = {"spec": {"containers": named("a")}}
    with pytest.raises(BadRequest, match="appears more than 32 times"):
        apply_patch(PODS, pod, {"spec": {"containers": named("a" * 33)}}, PatchType.STRATEGIC)


def test_custom_resources_take_no_strategic_patch():
    with pytest.raises(UnsupportedMediaType, match="merge-patch"):
        apply_patch(resources_of(leader_worker_set_crd())[0], {}, {}, PatchType.STRATEGIC)


pointers = st.lists(words | st.sampled_from(["0", "-", "-1", "9", "~"]), max_size=5).map(
    lambda steps: "".join(f"/{step}" for step in steps)
)
operations = st.fixed_dictionaries(
    {"op": st.sampled_from(["add", "remove", "replace", "move", "copy", "test", None, []])},
    optional={"path": pointers | junk, "from": pointers, "value": junk},
)
patches = st.tuples(st.just(PatchType.JSON), st.lists(operations, max_size=3) | junk) | st.tuples(
    st.sampled_from([PatchType.MERGE, PatchType.STRATEGIC]), damaged_deployments() | junk
)


@settings(max_examples=300)
@given(deployments, patches)
def test_any_patch_gives_an_object_or_a_refusal_and_mutates_nothing(live, typed_patch):
    kind, patch = typed_patch
    before = clone([live, patch])
    with suppress(BadRequest, Invalid):
        assert isinstance(apply_patch(DEPLOYMENTS, live, patch, kind), dict)
    assert [live, patch] == before


@given(deployments, deployments, st.sampled_from([PatchType.MERGE, PatchType.STRATEGIC]))
def test_merging_twice_changes_nothing_more(live, patch, kind):
    once = apply_patch(DEPLOYMENTS, live, patch, kind)
    assert apply_patch(DEPLOYMENTS, once, patch, kind) == once


async def test_the_server_answers_any_patch_without_an_internal_error(client):
    key, options = Key("default", "web"), WriteOptions(field_manager="fuzz", dry_run=True)
    await client.patch(
        DEPLOYMENTS, key, deployment(Random(0)), PatchType.APPLY, options=WriteOptions(field_manager="x")
    )
    cases, codes = [], Counter()

    @settings(max_examples=200)
    @given(patches | st.tuples(st.just(PatchType.APPLY), damaged_deployments()))
    def collect(case):
        cases.append(case)

    collect()
    for kind, patch in cases:
        try:
            await client.patch(DEPLOYMENTS, key, patch, kind, options=options)
        except ApiError as error:
            codes[error.code] += 1
    assert {400, 422} <= codes.keys() <= {400, 409, 422}
