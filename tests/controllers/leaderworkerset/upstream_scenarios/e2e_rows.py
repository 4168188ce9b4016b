"""test/e2e: e2e_test.go, e2e_gang_scheduling_test.go, and the LeaderWorkerSet in upgrade/upgrade_test.go."""

from covey.api import lws_labels
from covey.api.resources import LEADER_WORKER_SETS, PODS
from covey.api.verbs import Propagation
from tests.controllers.leaderworkerset.upstream_scenarios.actions import (
    all_ready,
    available,
    create,
    delete,
    edit,
    group,
    new_workers,
    ready,
    restart_controllers,
    subdomains,
    with_tpus,
)
from tests.controllers.leaderworkerset.upstream_scenarios.checks import (
    count,
    groups,
    lives,
    marked,
    no_tpus,
    pods,
    revisions,
    rolled_out,
    services,
    tpu_slice,
)
from tests.controllers.leaderworkerset.upstream_scenarios.row import Reason, Row

WIDE_SURGE = {"replicas": 4, "rollout": {"maxSurge": 4}}
SURGE_ONLY = {"maxSurge": 1, "maxUnavailable": 0}
FOUR_HOSTS = "x-1.x x-1-1.x x-1-2.x x-1-3.x"


def on_tpus(containers=1, **more):
    return available(leaderTemplate=with_tpus(containers), workerTemplate=with_tpus(containers), **more)


ROWS = [
    Row("a set comes up whole", available(replicas=4, size=5, restartPolicy="None"), rolled_out(4)),
    Row(
        "groups of one roll, with surge",
        *(available(replicas=4, size=1, rollout={"maxSurge": 1}), rolled_out(4)),
        *(new_workers(), count(PODS, 5), all_ready, rolled_out(4), lives(2, "x-0 x-1 x-2 x-3")),
    ),
    Row(
        "deletion in the foreground ends",
        *(available(), delete("x", LEADER_WORKER_SETS, Propagation.FOREGROUND)),
        *(count(LEADER_WORKER_SETS, 0), pods(""), services(""), revisions(0)),
    ),
    Row("a rollout ends", available(), new_workers(), all_ready, rolled_out(2)),
    Row(
        "a wide surge adds all but one group",
        *(available(**WIDE_SURGE), new_workers(), groups("OOOuuuu"), all_ready, rolled_out(4)),
    ),
    Row(
        "a rollout by surge alone ends",
        *(
            available(replicas=4, rollout=SURGE_ONLY),
            new_workers(),
            groups("OOOOu"),
            all_ready,
            rolled_out(4),
        ),
    ),
    Row(
        "a rollout fixes a set that never was ready",
        *(create(size=1, leaderTemplate=None, rollout=SURGE_ONLY), new_workers(), groups("oou")),
        *(ready(2), groups("ouA"), ready(1), groups("uAA"), ready(0), rolled_out(2)),
    ),
    Row(
        "subgroups are labelled, and are TPU slices",
        *(on_tpus(size=4, subGroupPolicy={"subGroupSize": 2}), rolled_out(2)),
        marked("x-1", {lws_labels.SUBGROUP_INDEX: "0"}, {lws_labels.SUBGROUP_SIZE: "2"}),
        marked("x-1-3", {lws_labels.SUBGROUP_INDEX: "1"}, {lws_labels.SUBGROUP_SIZE: "2"}),
        *(tpu_slice("x-1", "x-1.x x-1-1.x", 0), tpu_slice("x-1-3", "x-1-2.x x-1-3.x", 1)),
    ),
    Row(
        "subgroups roll with surge",
        available(**WIDE_SURGE, subGroupPolicy={"subGroupSize": 1}),
        *(new_workers(), groups("OOOuuuu"), all_ready, rolled_out(4)),
    ),
    Row(
        "every pod with TPUs gets the variables",
        on_tpus(size=4),
        *(tpu_slice(host.removesuffix(".x"), FOUR_HOSTS, i) for i, host in enumerate(FOUR_HOSTS.split())),
    ),
    Row(
        "so does each of a pod's TPU containers",
        *(on_tpus(2), tpu_slice("x-1", "x-1.x x-1-1.x", 0, 1), tpu_slice("x-1-1", "x-1.x x-1-1.x", 2, 3)),
    ),
    Row(
        "a new size reaches every pod",
        available(),
        edit(group(size=3)),
        all_ready,
        rolled_out(2),
        count(PODS, 6),
    ),
    Row(
        "the TPU variables follow the subdomain policy",
        *(on_tpus(replicas=1), edit(subdomains("UniquePerReplica")), all_ready, rolled_out(1)),
        *(tpu_slice("x-0", "x-0.x-0 x-0-1.x-0", 0), tpu_slice("x-0-1", "x-0.x-0 x-0-1.x-0", 1)),
        *(edit(subdomains("Shared")), all_ready, rolled_out(1)),
        *(tpu_slice("x-0", "x-0.x x-0-1.x", 0), tpu_slice("x-0-1", "x-0.x x-0-1.x", 1)),
    ),
    Row(
        "surge groups have Services while they last",
        *(available(**WIDE_SURGE, policy="UniquePerReplica"), services("x-0 x-1 x-2 x-3")),
        *(new_workers(), services("x-0 x-1 x-2 x-3 x-4 x-5 x-6")),
        *(all_ready, rolled_out(4), services("x-0 x-1 x-2 x-3")),
    ),
    Row("no TPUs, no TPU variables", available(), *map(no_tpus, ("x-0", "x-0-1", "x-1", "x-1-1"))),
    Row(
        "no pod outlives a worker of its group",
        *(available(replicas=1, size=3), delete("x-0-1"), lives(2, "x-0 x-0-1 x-0-2")),
    ),
    Row("the webhooks' metrics are served", unlike=Reason.METRICS),
    Row("PodGroups under LeaderCreated", unlike=Reason.GANG),
    Row("PodGroups under LeaderReady", unlike=Reason.GANG),
    Row("PodGroups go with their set", unlike=Reason.GANG),
    Row("PodGroups follow a new size", unlike=Reason.GANG),
    Row("PodGroups follow a rollout", unlike=Reason.GANG),
    Row(
        # The hash must never change. tests/compat resumes a set that a release stored.
        "a new controller restarts nothing, and serves new sets",
        *(available(size=3, leaderTemplate=None), marked("x-0", {lws_labels.REVISION: "b233aa8ea8"})),
        *(restart_controllers, rolled_out(2), create("y", replicas=1), lives(1, "y-0 y-0-1")),
        *(lives(1, "x-0 x-0-1 x-0-2 x-1 x-1-1 x-1-2"), services("x y")),
    ),
]
