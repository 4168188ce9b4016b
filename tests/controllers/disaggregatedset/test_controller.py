"""DisaggregatedSets, against the API server."""

import pytest

from covey.api.kinds.disaggregatedset.roles import (
    INITIAL_REPLICAS,
    REVISION,
    ROLE,
    SET_NAME,
    SLICE,
    revision_of,
)
from covey.api.objects import (
    Key,
    annotations_of,
    condition_of,
    dig,
    has_condition,
    is_controlled_by,
    labels_of,
    name_of,
    uid_of,
)
from covey.api.pods import node_of
from covey.api.resources import DISAGGREGATED_SETS, LEADER_WORKER_SETS, PODS, PVCS, ROLE_SCALERS, SERVICES
from covey.api.validation import decode_and_default
from covey.api.verbs import FieldValidation
from covey.api.well_known import HOSTNAME, LWS_WORKER_INDEX
from covey.ops.cluster_reader import read_cluster
from covey.ops.why.diagnose import RESOURCES_TO_READ
from covey.ops.why.disaggregated_sets import explain_disaggregated_set
from tests.support.objects import new_object
from tests.support.set_manifests import CLAIM, disaggregated_set, lws, role
from tests.support.waiting import eventually

SCALER = Key("default", "d-decode")


def pair(version="1", prefill=2, decode=2, **options):
    return [role("prefill", prefill, version, **options), role("decode", decode, version, **options)]


def revision_for(roles):
    stored = decode_and_default(DISAGGREGATED_SETS, disaggregated_set(*roles), FieldValidation.STRICT, print)
    return revision_of(stored["spec"])


async def settled(set_cluster, d):
    """Waits until the set is Available with one revision, and returns that."""
    spec = (await set_cluster.get(d))["spec"]

    async def has_one_revision():
        found = [labels_of(each)[REVISION] for each in (await set_cluster.all(LEADER_WORKER_SETS)).values()]
        return found == [revision_of(spec)] * len(spec["roles"]) * spec["slices"]

    await eventually(has_one_revision)
    await set_cluster.status(d, "Available")
    return revision_of(spec)


async def start_set(set_cluster, *roles, **spec):
    d = await set_cluster.create(disaggregated_set(*roles, **spec))
    return d, await settled(set_cluster, d)


async def change(set_cluster, d, roles):
    return revision_of((await set_cluster.patch(d, spec={"roles": roles}))["spec"])


async def replicas_are(set_cluster, **by_version):
    """Each argument is named for a version, and has its replicas in the order of the roles' names."""

    async def check():
        found = {}
        for _, each in sorted((await set_cluster.all(LEADER_WORKER_SETS)).items()):
            version = labels_of(each["spec"]["leaderWorkerTemplate"]["workerTemplate"])["version"]
            found.setdefault(version, []).append(each["spec"]["replicas"])
        assert found == by_version
        return True

    await eventually(check)


def record_totals(set_cluster):
    """Returns each role's total of replicas after every write."""
    totals, informer = {}, set_cluster.informers.of(LEADER_WORKER_SETS)

    def record(old, new):
        name = labels_of(new or old)[ROLE]
        own = (each for each in informer.all() if labels_of(each)[ROLE] == name)
        totals.setdefault(name, set()).add(sum(each["spec"]["replicas"] for each in own))

    informer.on_change(record)
    return totals


async def test_each_role_of_each_slice_is_a_leader_worker_set_with_a_service(set_cluster):
    metadata = {"labels": {"queue": "q", "app": "mine"}, "annotations": {"note": "n"}}
    d, revision = await start_set(
        set_cluster, role("prefill", 2, size=2, metadata=metadata), role("decode", 1), slices=2
    )
    names = [f"d-{index}-{revision}-{name}" for index in "01" for name in ("prefill", "decode")]
    prefill = (await set_cluster.has(LEADER_WORKER_SETS, *names))[names[2]]
    services = await set_cluster.has(SERVICES, *names, *(f"{name}-prv" for name in names))
    labels = {SET_NAME: "d", SLICE: "1", REVISION: revision, ROLE: "prefill"}
    assert labels_of(prefill) == {**labels, "app": "d-1-prefill", "queue": "q"}
    assert annotations_of(prefill) == {"note": "n"}
    assert (
        labels_of(set_cluster.pods()[f"{names[2]}-1-1"]).items() >= {**labels, "app": "d-1-prefill"}.items()
    )
    service = services[f"{names[2]}-prv"]
    assert (service["spec"]["clusterIP"], service["spec"]["selector"], labels_of(service)) == (
        "None",
        labels,
        labels,
    )
    assert not service["spec"].keys() & {"ports", "publishNotReadyAddresses"}
    assert is_controlled_by(prefill, d)
    assert is_controlled_by(service, d)
    assert (await set_cluster.status(d))["roleStatuses"] == [
        {"name": "prefill", "replicas": 4, "readyReplicas": 4, "updatedReplicas": 4},
        {"name": "decode", "replicas": 2, "readyReplicas": 2, "updatedReplicas": 2},
    ]
    await set_cluster.delete(d)
    for resource in (LEADER_WORKER_SETS, SERVICES, PODS):
        await set_cluster.has(resource)


async def test_scaling_roles_and_slices_restarts_nothing(set_cluster):
    d, revision = await start_set(set_cluster, slices=2)
    await set_cluster.patch(d, spec={"roles": pair(prefill=3, decode=1), "slices": 1})
    assert await settled(set_cluster, d) == revision
    prefill, decode = f"d-0-{revision}-prefill", f"d-0-{revision}-decode"
    await set_cluster.has(PODS, f"{prefill}-0", f"{prefill}-1", f"{prefill}-2", f"{decode}-0")
    await set_cluster.has(SERVICES, prefill, decode, f"{prefill}-prv", f"{decode}-prv")
    assert len(set(set_cluster.history)) == len(set_cluster.history)
    await change(set_cluster, d, pair(prefill=0, decode=0))
    await settled(set_cluster, d)
    await set_cluster.has(PODS)


@pytest.mark.parametrize(
    ("rollout", "totals"),
    [(None, {3, 4}), ({"maxUnavailable": 1}, {2, 3}), ({"maxSurge": "50%", "maxUnavailable": 0}, {3, 4, 5})],
)
async def test_a_rollout_stays_within_its_limits_at_every_write(set_cluster, rollout, totals):
    d, _ = await start_set(set_cluster, *pair("1", 3, 3, rollout=rollout))
    seen = record_totals(set_cluster)
    await change(set_cluster, d, pair("2", 3, 3, rollout=rollout))
    revision = await settled(set_cluster, d)
    assert seen == {"prefill": totals, "decode": totals}
    assert set_cluster.versions() == "222222"
    names = [f"d-0-{revision}-{name}{suffix}" for name in ("prefill", "decode") for suffix in ("", "-prv")]
    await set_cluster.has(SERVICES, *names)
    for reason in (
        "RollingUpdateStarted",
        "ScalingUp",
        "ScalingDown",
        "RollingUpdateCompleted",
        "LWSDeleted",
    ):
        await set_cluster.event(reason)


@pytest.mark.parametrize("fixed", ["1", "3"])
async def test_a_broken_revision_stops_the_rollout_and_goes_first(set_cluster, fixed):
    d, first = await start_set(set_cluster)
    broken = await change(set_cluster, d, pair("broken"))
    await replicas_are(set_cluster, **{"1": [2, 2], "broken": [1, 1]})
    await set_cluster.status(d, "Progressing")
    assert (
        annotations_of((await set_cluster.all(LEADER_WORKER_SETS))[f"d-0-{first}-decode"])[INITIAL_REPLICAS]
        == "2"
    )
    assert f"d-0-{broken}-decode-prv" not in await set_cluster.all(SERVICES)
    set_cluster.take_history()
    await change(set_cluster, d, pair(fixed))
    await settled(set_cluster, d)
    stopped = [event.split("-")[3] for event in set_cluster.history if event.startswith("-")]
    assert stopped == [broken] * 2 + [first] * (4 if fixed == "3" else 0)


async def test_a_rollback_leaves_no_initial_replicas_behind(set_cluster):
    d, _ = await start_set(set_cluster)
    await change(set_cluster, d, pair("broken"))
    await replicas_are(set_cluster, **{"1": [2, 2], "broken": [1, 1]})
    await change(set_cluster, d, pair())
    await settled(set_cluster, d)

    async def has_none():
        sets = await set_cluster.all(LEADER_WORKER_SETS)
        return not any(INITIAL_REPLICAS in annotations_of(each) for each in sets.values())

    await eventually(has_none)


async def test_a_service_of_an_old_revision_is_put_back_while_that_serves(set_cluster):
    d, first = await start_set(set_cluster)
    key = Key("default", f"d-0-{first}-decode-prv")
    service = await eventually(lambda: set_cluster.client.get(SERVICES, key))
    await change(set_cluster, d, pair("broken"))
    await replicas_are(set_cluster, **{"1": [2, 2], "broken": [1, 1]})
    await set_cluster.delete(service)
    assert uid_of(await eventually(lambda: set_cluster.client.get(SERVICES, key))) != uid_of(service)


async def test_limits_that_come_to_0_for_one_group_do_not_stop_a_role(set_cluster):
    decode = role("decode", 4, external=True, rollout={"maxUnavailable": "25%"})
    await set_cluster.create(disaggregated_set(role("prefill"), decode))
    await replicas_are(set_cluster, **{"1": [1, 2]})


async def test_why_names_only_the_first_few_slices_that_wait(set_cluster):
    d, _ = await start_set(set_cluster, *pair("1", 1, 1), slices=6)
    await change(set_cluster, d, pair("broken", 1, 1))

    async def check():
        state = await read_cluster(set_cluster.client, RESOURCES_TO_READ)
        reason = explain_disaggregated_set(await set_cluster.get(d), state)
        assert ["the rollout waits" in cause.text for cause in reason.causes[:5]] == [True] * 4 + [False]
        return reason.causes[4].text == "2 more waits are not shown"

    await eventually(check)


async def test_roles_are_added_renamed_and_removed_by_rollouts(set_cluster):
    d, _ = await start_set(set_cluster)
    for names in (("prefill", "decode", "encode"), ("context", "generate"), ("context", "decode")):
        await change(set_cluster, d, [role(name) for name in names])
        revision = await settled(set_cluster, d)
        await set_cluster.has(PODS, *(f"d-0-{revision}-{name}-{i}" for name in names for i in "01"))
        assert [each["name"] for each in (await set_cluster.status(d))["roleStatuses"]] == list(names)


async def test_a_rollout_that_no_step_allows_says_so_and_goes_on_with_more_surge(set_cluster):
    def roles(version, surge):
        return pair(version, 1, 3, rollout={"maxSurge": surge, "maxUnavailable": 1})

    d, _ = await start_set(set_cluster, *roles("1", 0))
    await change(set_cluster, d, roles("2", 0))
    assert "raise the maxSurge of prefill" in (await set_cluster.event("RolloutStuck"))["message"]
    await change(set_cluster, d, roles("2", 1))
    await settled(set_cluster, d)


async def test_slices_roll_out_independently(set_cluster):
    d, _ = await start_set(set_cluster, slices=2)
    revision = revision_for(pair("2"))
    set_cluster.unready.add(f"d-0-{revision}-decode-0")
    await change(set_cluster, d, pair("2"))
    await replicas_are(set_cluster, **{"1": [2, 2], "2": [1, 1, 2, 2]})
    set_cluster.release(f"d-0-{revision}-decode-0")
    await settled(set_cluster, d)


async def test_a_scaler_starts_from_what_runs_and_drives_its_role(set_cluster):
    d, _ = await start_set(set_cluster, *pair(decode=3))
    await change(set_cluster, d, [role("prefill"), role("decode", 1, external=True)])
    scaler = (await set_cluster.has(ROLE_SCALERS, "d-decode"))["d-decode"]
    assert (scaler["spec"], labels_of(scaler)) == ({"replicas": 3}, {SET_NAME: "d", ROLE: "decode"})
    selector = f"{SET_NAME}=d,{ROLE}=decode,{LWS_WORKER_INDEX}=0"
    await set_cluster.status(scaler, "Ready", replicas=3, selector=selector)
    await set_cluster.patch(scaler, spec={"replicas": 1})
    await set_cluster.status(scaler, replicas=1)
    await replicas_are(set_cluster, **{"1": [1, 2]})
    await change(set_cluster, d, pair())
    await set_cluster.has(ROLE_SCALERS)
    await replicas_are(set_cluster, **{"1": [2, 2]})


async def test_a_fresh_scaler_asks_for_one_group_and_goes_with_its_set(set_cluster):
    d, _ = await start_set(set_cluster, role("prefill"), role("decode", 0, external=True))
    assert dig(await set_cluster.client.get(ROLE_SCALERS, SCALER, "scale"), "spec", "replicas") == 1
    await set_cluster.delete(d)
    await set_cluster.has(ROLE_SCALERS)


async def test_it_takes_over_nothing_and_goes_on_once_the_name_is_free(set_cluster):
    roles = [role("prefill"), role("decode", 1, external=True)]
    revision = revision_for(roles)
    scaler = await set_cluster.create(new_object(ROLE_SCALERS, SCALER.name, "default", spec={}))
    other = await set_cluster.create(lws(f"d-0-{revision}-prefill", replicas=0))
    d = await set_cluster.create(disaggregated_set(*roles))
    await set_cluster.event("ScalerConflict")
    for occupant in (scaler, other):

        async def is_named(occupant=occupant):
            return name_of(occupant) in dig(
                condition_of(await set_cluster.get(d), "NameConflict"), "message", default=""
            )

        await eventually(is_named)
        assert (await set_cluster.get(occupant))["spec"]["replicas"] == 0
        await set_cluster.delete(occupant)
    await settled(set_cluster, d)
    assert not has_condition(await set_cluster.get(d), "NameConflict")


async def test_what_a_user_scales_relabels_or_deletes_is_put_back(set_cluster):
    d, revision = await start_set(set_cluster)
    sets, service = await set_cluster.all(LEADER_WORKER_SETS), f"d-0-{revision}-decode-prv"
    await set_cluster.patch(
        sets[f"d-0-{revision}-prefill"], spec={"replicas": 5}, metadata={"labels": {ROLE: None}}
    )
    await set_cluster.delete(sets[f"d-0-{revision}-decode"])
    await replicas_are(set_cluster, **{"1": [2, 2]})
    await set_cluster.status(d, "Available")
    deleted = await eventually(lambda: set_cluster.client.get(SERVICES, Key("default", service)))
    await set_cluster.delete(deleted)
    await eventually(lambda: set_cluster.client.get(SERVICES, Key("default", service)))


async def test_the_claims_of_a_drained_revision_follow_its_retention_policy(set_cluster):
    claims = {
        "volumeClaimTemplates": [CLAIM],
        "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"},
    }
    d, _ = await start_set(set_cluster, *pair("1", 1, 1, **claims))
    await change(set_cluster, d, pair("2", 1, 1, **claims))
    revision = await settled(set_cluster, d)
    await set_cluster.has(PVCS, f"data-d-0-{revision}-prefill-0", f"data-d-0-{revision}-decode-0")


@pytest.mark.parametrize(("policy", "slices"), [("ExclusiveSlice", 4), ("ExclusiveTopology", 2)])
async def test_a_placement_policy_gives_each_slice_a_domain(set_cluster, policy, slices):
    """Two sets on four nodes."""
    placement = {"placementPolicy": {"type": policy, "topology": HOSTNAME}}
    for name in "de":
        made = await set_cluster.create(
            disaggregated_set(*pair("1", 2, 1), name=name, slices=slices, **placement)
        )
        await set_cluster.status(made, "Available")
    places = {
        (labels_of(pod)[SET_NAME], labels_of(pod)[SLICE], node_of(pod)) for pod in set_cluster.pods().values()
    }
    assert len(places) == len({(name, node) for name, _, node in places}) == 2 * slices
    assert len({node for _, _, node in places}) == 4


@pytest.mark.parametrize(
    ("policy", "leader", "worker"),
    [("Shared", "", ""), ("UniquePerReplica", "-0", "-0"), ("LeadersSharedWorkersDedicated", "", "-0")],
)
async def test_each_role_has_its_own_subdomain_policy_and_burst(set_cluster, policy, leader, worker):
    roles = role("prefill", 3, "broken", size=2, policy=policy, burst="2"), role("decode", 3, "broken")
    revision = revision_of((await set_cluster.create(disaggregated_set(*roles)))["spec"])
    prefill, decode = f"d-0-{revision}-prefill", f"d-0-{revision}-decode"
    started = [f"{prefill}-{each}" for each in ("0", "0-1", "1", "1-1")] + [f"{decode}-{i}" for i in "012"]
    pods = await set_cluster.has(PODS, *started)
    assert [pods[name]["spec"]["subdomain"] for name in started[:2]] == [prefill + leader, prefill + worker]
    assert f"+{prefill}-2" not in set_cluster.history
    set_cluster.release("broken")
    await set_cluster.has(PODS, *started, f"{prefill}-2", f"{prefill}-2-1")
