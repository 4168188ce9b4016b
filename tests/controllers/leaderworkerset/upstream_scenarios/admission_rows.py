"""test/integration/webhooks/leaderworkerset_test.go: defaults and validation. No controller runs."""

from tests.controllers.leaderworkerset.upstream_scenarios.actions import (
    create,
    edit,
    group,
    rolling,
    subdomains,
)
from tests.controllers.leaderworkerset.upstream_scenarios.checks import refused, stored
from tests.controllers.leaderworkerset.upstream_scenarios.row import Row
from tests.support.set_manifests import template

SIZE, RESTART = "leaderWorkerTemplate.size", "leaderWorkerTemplate.restartPolicy"
POLICY, PACE = "networkConfig.subdomainPolicy", "rolloutStrategy.rollingUpdateConfiguration"
DEFAULT_PACE = {"partition": 0, "maxUnavailable": 1, "maxSurge": 0}
OWN_PACE = {"partition": 2, "maxUnavailable": 2, "maxSurge": 1}
TOO_MANY_PODS = "the product of replicas and worker replicas must not exceed 2147483647"
NO_WAY_TO_ROLL = "must not be 0 when `maxSurge` is 0"
ONE_EACH = {"subGroupSize": 1}


def paced(replicas=2, **pace):
    return create(replicas=replicas, rollout=pace), stored(PACE, DEFAULT_PACE | pace)


def bad_pace(**pace):
    [(field, value)] = pace.items()
    shown = f'"{value}"' if isinstance(value, str) else value
    return refused(create(rollout=pace), f"{field}: Invalid value: {shown}")


def repartitioned(partition):
    return create(replicas=5), edit(rolling(partition=partition)), stored(f"{PACE}.partition", partition)


def new_policy(before, after):
    return create(policy=before), edit(subdomains(after)), stored(POLICY, after or "Shared")


ROWS = [
    Row("replicas defaults to 1", create(replicas=None), stored("replicas", 1)),
    Row("size defaults to 1", create(size=None), stored(SIZE, 1)),
    Row("given counts stay", create(), stored("replicas", 2), stored(SIZE, 2)),
    Row("an empty restart policy", create(restartPolicy=""), stored(RESTART, "RecreateGroupOnPodRestart")),
    Row("a given restart policy stays", create(restartPolicy="None"), stored(RESTART, "None")),
    Row("Default becomes None", create(restartPolicy="Default"), stored(RESTART, "None")),
    Row("the default startup policy", create(), stored("startupPolicy", "LeaderCreated")),
    Row(
        "a given startup policy stays",
        *(create(spec={"startupPolicy": "LeaderReady"}), stored("startupPolicy", "LeaderReady")),
    ),
    Row("the default subdomain policy", create(), stored(POLICY, "Shared")),
    Row(
        "a rollout strategy that a Go client left unset",
        create(spec={"rolloutStrategy": {"type": ""}}),
        *(stored("rolloutStrategy.type", "RollingUpdate"), stored(PACE, DEFAULT_PACE)),
    ),
    Row("a given rollout strategy stays", *paced(**OWN_PACE)),
    Row("a name that no Service can have", refused(create("9lives"), "DNS-1035 label")),
    Row("too many pods", refused(create(replicas=100_000, size=1_000_000), TOO_MANY_PODS)),
    Row("a negative size", refused(create(size=-1), "size: Invalid value: -1")),
    Row("negative replicas", refused(create(replicas=-1), "replicas: Invalid value: -1")),
    Row("over a million replicas", refused(create(replicas=1_000_001), "less than or equal to")),
    Row("an unknown startup policy", refused(create(spec={"startupPolicy": "Soon"}), "Unsupported value")),
    Row(
        "a negative subgroup size",
        refused(create(subGroupPolicy={"subGroupSize": -1}), "subGroupSize: Invalid value: -1"),
    ),
    Row(
        "a subgroup larger than its group",
        refused(create(subGroupPolicy={"subGroupSize": 3}), "subGroupSize cannot be larger than size"),
    ),
    Row(
        "workers that do not fill subgroups without the leader",
        refused(
            create(size=4, subGroupPolicy={"subGroupSize": 2, "subGroupPolicyType": "LeaderExcluded"}),
            "size-1 must be divisible by subGroupSize when using LeaderExcluded",
        ),
    ),
    Row("size can change", create(), edit(group(size=3)), stored(SIZE, 3)),
    Row(
        "but not to too many pods",
        *(create(replicas=100_000, size=1), refused(edit(group(size=100_000_000)), TOO_MANY_PODS)),
    ),
    Row("replicas cannot turn negative", create(), refused(edit(replicas=-1), "replicas: Invalid value: -1")),
    Row("nor the startup policy unknown", create(), refused(edit(startupPolicy="Soon"), "Unsupported value")),
    Row(
        "the subgroup size cannot change",
        create(subGroupPolicy=ONE_EACH),
        refused(edit(group(subGroupPolicy={"subGroupSize": 2})), "field is immutable"),
    ),
    Row(
        "subgroups cannot be added",
        create(),
        refused(
            edit(group(subGroupPolicy=ONE_EACH)),
            "cannot enable subGroupSize after the lws is already created",
        ),
    ),
    Row(
        "subgroups cannot be removed",
        create(subGroupPolicy=ONE_EACH),
        refused(edit(group(subGroupPolicy=None)), "cannot remove subGroupSize after enabled"),
    ),
    Row("replicas can change", create(), edit(replicas=3), stored("replicas", 3)),
    Row("but not to over a million", create(), refused(edit(replicas=1_000_001), "less than or equal to")),
    Row(
        "both templates can change",
        *(create(), edit(group(leaderTemplate=template("2"), workerTemplate=template("3")))),
        stored("leaderWorkerTemplate.leaderTemplate", template("2")),
        stored("leaderWorkerTemplate.workerTemplate", template("3")),
    ),
    Row("from a subdomain each to a shared one", *new_policy("UniquePerReplica", "Shared")),
    Row("from a shared subdomain to one each", *new_policy("Shared", "UniquePerReplica")),
    Row("from the default subdomain to one each", *new_policy(None, "UniquePerReplica")),
    Row("a removed subdomain policy is the default", *new_policy("Shared", None)),
    Row("a known restart policy", create(restartPolicy="None"), stored(RESTART, "None")),
    Row(
        "an unknown restart policy",
        refused(create(restartPolicy="Often"), "restartPolicy: Unsupported value"),
    ),
    Row(
        "an unknown rollout type",
        refused(create(spec={"rolloutStrategy": {"type": "Sudden"}}), "type: Unsupported value"),
    ),
    Row("maxUnavailable above the replicas", *paced(maxUnavailable=10)),
    Row("maxUnavailable above 100%", bad_pace(maxUnavailable="200%")),
    Row("a negative maxUnavailable", bad_pace(maxUnavailable=-1)),
    Row("maxSurge above the replicas", *paced(maxSurge=10)),
    Row("maxSurge above 100%", bad_pace(maxSurge="200%")),
    Row("a negative maxSurge", bad_pace(maxSurge=-1)),
    Row("neither surge nor unavailability", refused(create(rollout={"maxUnavailable": 0}), NO_WAY_TO_ROLL)),
    Row("surge alone", *paced(maxUnavailable=0, maxSurge=1)),
    Row("percentages of no replicas", *paced(replicas=0, maxUnavailable="25%", maxSurge="25%")),
    Row(
        "a percentage that rounds to none", refused(create(rollout={"maxUnavailable": "25%"}), NO_WAY_TO_ROLL)
    ),
    Row("a negative partition", bad_pace(partition=-1)),
    Row("a partition above the replicas", *paced(replicas=3, partition=5)),
    Row("a partition at the replicas", *paced(replicas=3, partition=3)),
    Row("a partition of 0", *paced(replicas=3, partition=0)),
    Row("the partition can move", *repartitioned(2)),
    Row("but not below 0", create(), refused(edit(rolling(partition=-1)), "partition: Invalid value: -1")),
    Row("it can move above the replicas", *repartitioned(10)),
    Row("it can move to the replicas", *repartitioned(5)),
    Row("it can be set to 0", *repartitioned(0)),
]
