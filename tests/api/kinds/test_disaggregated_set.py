"""What a DisaggregatedSet is refused for, and warned of. Where upstream refuses too, it is in its words."""

import json
import random

import pytest

from covey.api.crds import disaggregated_set_crds
from covey.api.errors import ApiError
from covey.api.kinds.disaggregatedset.roles import revision_of
from covey.api.lws_labels import EXCLUSIVE, SUBGROUP_EXCLUSIVE
from covey.api.objects import clone, key_of
from covey.api.resources import CRDS, DISAGGREGATED_SETS
from covey.api.verbs import FieldValidation, WriteOptions
from covey.ops.export import export
from tests.api.validation.test_fuzzed_input import admitted, damaged
from tests.support.set_manifests import disaggregated_set, role, template

PLACED = {"placementPolicy": {"type": "ExclusiveSlice", "topology": "rack"}}
ROLLING = "spec.roles[1].spec.rolloutStrategy.rollingUpdateConfiguration"


def with_decode(*arguments, name="d", top=(), **options):
    return disaggregated_set(role("prefill"), role("decode", *arguments, **options), name=name, **dict(top))


def annotated(key):
    return {**template(), "metadata": {"annotations": {key: "rack"}}}


REFUSED = [
    (disaggregated_set(role("a")), "spec.roles in body should have at least 2 items"),
    (disaggregated_set(*map(role, "abcdefghijk")), "spec.roles: Too many: 11: must have at most 10 items"),
    (disaggregated_set(role("a"), role("a")), "spec.roles[1]: Duplicate value"),
    (disaggregated_set(role("a"), role("B")), "spec.roles[1].name in body should match"),
    (disaggregated_set(slices=0), "spec.slices in body should be greater than or equal to 1"),
    (disaggregated_set(slices=101), "spec.slices in body should be less than or equal to 100"),
    (with_decode(0), "replicas must be zero for all non-External roles or non-zero for all non-External"),
    (
        with_decode(external=True, top={"slices": 2}),
        "spec.slices: Forbidden: spec.slices > 1 is not supported",
    ),
    (with_decode(rollout={"partition": 1}), f"{ROLLING}.partition: Forbidden: partition is not supported"),
    (with_decode(rollout={"maxUnavailable": 0}), "must not be 0 when `maxSurge` is 0"),
    (with_decode(rollout={"maxUnavailable": "25%"}), "must not be 0 when `maxSurge` is 0"),
    (
        with_decode(rollout={"maxSurge": "101%"}),
        f'{ROLLING}.maxSurge: Invalid value: "101%": must not be greater',
    ),
    (with_decode(rollout={"maxSurge": -1}), "must be greater than or equal to 0"),
    (with_decode(rollout={"maxSurge": "many"}), "a valid percent string must be a numeric string"),
    (with_decode(spec={"rolloutStrategy": {"type": "Recreate"}}), 'Unsupported value: "Recreate"'),
    (
        with_decode(top={"placementPolicy": {"type": "ExclusiveSlice"}}),
        "topology is required when type is not",
    ),
    (
        with_decode(top=PLACED, annotations={EXCLUSIVE: "rack"}),
        f'spec.roles[1]: Forbidden: the "{EXCLUSIVE}"',
    ),
    (
        with_decode(top=PLACED, leaderTemplate=annotated(SUBGROUP_EXCLUSIVE)),
        "must not be combined with a non-",
    ),
    (
        with_decode(name="a" * 41),
        "the generated service name (64 chars) would exceed the DNS-1035 limit of 63",
    ),
    (with_decode(name="a" * 40, top={"slices": 11}), "role name (combined limit: 46 characters)"),
]
#: Upstream stores these, and then cannot run them.
REFUSED_BY_COVEY = [
    (with_decode(100, name="a" * 40, size=100), "spec.roles[1].name: its LeaderWorkerSet's name"),
    (with_decode(name="1a"), "DNS-1035 label"),
    (with_decode(burst="most"), "spec.roles[1].metadata.annotations[covey/burst]"),
    (with_decode(metadata={"labels": {"a b": "c"}}), "spec.roles[1].metadata.labels"),
    (
        with_decode(leaderTemplate={}),
        "spec.roles[1].spec.leaderWorkerTemplate.leaderTemplate.spec.containers",
    ),
    (
        with_decode(leaderTemplate=template(hostname=1)),
        "spec.roles[1].spec.leaderWorkerTemplate.leaderTemplate",
    ),
    (
        with_decode(leaderTemplate=template(hostnam="a")),
        '"spec.roles[1].spec.leaderWorkerTemplate.leaderTempl',
    ),
    (with_decode(2000, top={"slices": 100}), "it asks for 200200 pods"),
]


async def warnings_of(write, obj, resource=DISAGGREGATED_SETS):
    warnings = []
    await write(
        resource, obj, options=WriteOptions(validation=FieldValidation.STRICT, on_warning=warnings.append)
    )
    return warnings


async def test_refusals(client):
    for obj, message in (*REFUSED, *REFUSED_BY_COVEY):
        with pytest.raises(ApiError) as refusal:
            await warnings_of(client.create, obj)
        assert message in str(refusal.value)


async def test_warnings(client):
    for number, (obj, expected) in enumerate(
        [
            (with_decode(), None),
            (with_decode(0, external=True), None),
            (with_decode(burst="1", annotations={EXCLUSIVE: "rack"}), None),
            (with_decode(top=PLACED), None),
            (
                with_decode(external=True),
                'spec.replicas is ignored; drive replicas via DisaggregatedSetRoleScaler "d4-',
            ),
            (with_decode(1, rollout={"maxUnavailable": 1}), f"{ROLLING}.maxSurge: a rollout will wait until"),
            (with_decode(annotations={"covey/burts": "1"}), "did you mean covey/burst?"),
            (with_decode(metadata={"name": "mine"}), "spec.roles[1].metadata.name: has no effect"),
        ]
    ):
        obj["metadata"]["name"] = f"d{number}"
        found = await warnings_of(client.create, obj)
        assert [expected in each for each in found] == [True] * bool(expected), found


async def test_a_change_that_starts_no_rollout_says_that_it_waits_for_one(client):
    stored = await client.create(DISAGGREGATED_SETS, with_decode())
    changed = with_decode(3, policy="UniquePerReplica", burst="1", top=PLACED)
    found = await warnings_of(client.update, {**stored, "spec": changed["spec"]})
    paths = ["spec.placementPolicy", "spec.roles[1].metadata", "spec.roles[1].spec.networkConfig"]
    assert [each.partition(": takes effect only with the next rollout")[0] for each in found] == paths


async def test_a_role_gets_no_rollout_limits_by_default_and_its_revision_never_changes(client):
    spec = (await client.create(DISAGGREGATED_SETS, disaggregated_set()))["spec"]
    assert "rolloutStrategy" not in spec["roles"][0]["spec"]
    assert revision_of(spec) == "4245ab5d"


async def test_applying_another_definition_keeps_coveys_and_says_so(served):
    ours = disaggregated_set_crds()[0]
    theirs = clone(ours)
    theirs["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = {"type": "object"}
    for flags in (["--server-side"], []):
        done = await served.kubectl("apply", *flags, "-f", "-", input=json.dumps(theirs))
        assert "built into covey, which keeps its own" in done.stderr
        assert (await served.client.get(CRDS, key_of(ours)))["spec"] == ours["spec"]


def test_damaged_input_is_accepted_or_refused_but_never_crashes():
    chance, samples = random.Random(0), [obj for obj, _ in (*REFUSED, *REFUSED_BY_COVEY)]
    old = admitted(DISAGGREGATED_SETS, with_decode())
    for _ in range(300):
        admitted(DISAGGREGATED_SETS, damaged(chance.choice(samples), chance), chance.choice([None, old]))


def test_export_warns_of_each_role_and_rewrites_nothing():
    obj = with_decode(burst="1", policy="LeadersSharedWorkersDedicated")
    printed, warnings = export(obj)
    assert printed == obj
    assert [each.text.partition(":")[0] for each in warnings] == [
        "spec.roles[0].spec.leaderWorkerTemplate.workerTemplate.spec.containers[0].image",
        "spec.roles[1].spec.networkConfig.subdomainPolicy",
        "spec.roles[1].metadata.annotations",
        "spec.roles[1].spec.leaderWorkerTemplate.workerTemplate.spec.containers[0].image",
    ]
