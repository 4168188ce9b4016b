"""The rest of test/integration/controllers/leaderworkerset_test.go: mostly rolling updates.

Upstream checks the replicas and the partition of the leaders' StatefulSet, and runs no controller that would
act on them. Here, that many groups exist, and those from that partition up are the replaced ones.
"""

from covey.api import lws_labels
from covey.api.resources import CONTROLLER_REVISIONS
from tests.controllers.leaderworkerset.upstream_scenarios.actions import (
    all_ready,
    available,
    create,
    delete,
    delete_all,
    edit,
    group,
    new_workers,
    ready,
    report,
    rolling,
)
from tests.controllers.leaderworkerset.upstream_scenarios.checks import (
    AVAILABLE,
    PROGRESSING,
    event,
    groups,
    lives,
    marked,
    pods,
    revisions,
    rolled_out,
)
from tests.controllers.leaderworkerset.upstream_scenarios.row import Reason, Row
from tests.support.set_manifests import template


def serving(replicas, **rollout):
    return available(replicas=replicas, rollout=rollout)


def finishes(replicas):
    return all_ready, rolled_out(replicas), revisions(1)


ROWS = [
    Row(
        "by default, groups are replaced one by one from the top",
        *(serving(4), edit(group(leaderTemplate=template("2", app="leader"))), groups("OOOu")),
        event("GroupsUpdating", "Updating replica 3"),
        *(ready(3), groups("OOuA"), event("GroupsUpdating", "Updating replica 2")),
        *(ready(1), groups("OOuA")),
        *(report("x-3-1", ready=False), groups("OOuu")),
        *finishes(4),
    ),
    Row(
        "maxUnavailable 2 replaces two at a time",
        *(serving(4, maxUnavailable=2), new_workers(), groups("OOuu")),
        *(ready(3), groups("OuuA")),
        *(ready(2), groups("uuAA")),
        *(ready(1, 0), rolled_out(4)),
    ),
    Row(
        "maxUnavailable above the replicas replaces all at once",
        *(serving(4, maxUnavailable=10), new_workers(), groups("uuuu"), *finishes(4)),
    ),
    Row(
        "groups added with the new template come before any replacement",
        *(serving(4), new_workers(replicas=6), groups("OOOOuu"), *finishes(6)),
    ),
    Row(
        "growing in mid-rollout keeps the rollout's place",
        *(serving(4), new_workers(), groups("OOOu")),
        *(ready(3), groups("OOuA")),
        *(edit(replicas=6), ready(4, 5), groups("OOuAAA")),
        *finishes(6),
    ),
    Row(
        "shrinking in mid-rollout goes on from the new top",
        *(serving(6), new_workers(), groups("OOOOOu")),
        *(edit(replicas=3), groups("OOu")),
        *finishes(3),
    ),
    Row(
        "with maxUnavailable 0, the surge group leads and leaves last",
        *(serving(4, maxUnavailable=0, maxSurge=1), new_workers(), groups("OOOOu")),
        *(ready(4), groups("OOOuA")),
        *(ready(3), groups("OOuAA")),
        *(ready(2), groups("OuAAA")),
        *(ready(1), groups("uAAAA")),
        *(ready(0), rolled_out(4)),
    ),
    Row(
        "a surge group adds to maxUnavailable, and leaves a step early",
        *(serving(4, maxSurge=1), new_workers(), groups("OOOuu")),
        *(ready(4), groups("OOuuA")),
        *(ready(3), groups("OuuAA")),
        *(ready(2), groups("uuAAA")),
        *(ready(1), groups("uAAA")),
        *(event("GroupsProgressing", "deleting surge replica x-4"), ready(0), rolled_out(4)),
    ),
    Row(
        "surge groups go once maxUnavailable covers the rest",
        *(serving(4, maxUnavailable=2, maxSurge=2), new_workers(), groups("OOuuuu")),
        *(ready(3, 2), groups("uuAA")),
        *(ready(1, 0), rolled_out(4)),
    ),
    Row(
        "a new template and more replicas, with surge",
        *(serving(2, maxSurge=2), new_workers(replicas=4), groups("OOuuuu"), *finishes(4)),
    ),
    Row(
        "a new template and fewer replicas, with surge",
        *(serving(6, maxSurge=2), new_workers(replicas=3), groups("OOuuu"), *finishes(3)),
    ),
    Row(
        "surge is capped by the replicas",
        *(serving(2, maxSurge=4), new_workers(), groups("Ouu"), *finishes(2)),
    ),
    Row(
        "growing and then shrinking in mid-rollout, with surge",
        *(serving(4, maxSurge=2), new_workers(), groups("OOOuuu")),
        *(edit(replicas=6), groups("OOOuuuuu")),
        *(ready(7, 6), groups("OOOuuuAA")),
        *(edit(replicas=2), groups("Ouu")),
        *(ready(2), groups("uuA")),
        *(ready(1), groups("uA")),
        *(ready(0), rolled_out(2)),
    ),
    Row(
        "a second change starts again from the top",
        *(serving(4, maxSurge=2), revisions(1), new_workers(), groups("OOOuuu"), revisions(2)),
        *(ready(5, 4), groups("OuuuAA")),
        # Upstream lets groups 3 to 5 go. Here three groups are down, so the two ready ones must wait.
        *(new_workers("3"), groups("OoouOO"), revisions(3)),
        *finishes(4),
        unlike=Reason.SECOND_CHANGE,
    ),
    Row(
        "a group that the rollout has not reached restarts with its old template",
        *(serving(4), new_workers(), ready(3), groups("OOuA"), revisions(2)),
        *(delete("x-0"), lives(2, "x-0 x-0-1"), groups("oOuA"), marked("x-0-1", {"version": "1"})),
        *finishes(4),
    ),
    Row(
        "and with its old size",
        *(available(replicas=4, size=4), edit(group(size=2, workerTemplate=template("2"))), ready(3)),
        *(delete("x-0"), lives(2, "x-0 x-0-1 x-0-2 x-0-3"), groups("oOuA"), revisions(2)),
        marked("x-0-3", {"version": "1"}, {lws_labels.SIZE: "4"}),
    ),
    Row(
        "the old workers' end does not restart the new leader",
        *(serving(4), new_workers(), *finishes(4), lives(2, "x-3 x-3-1")),
        *(delete("x-3-1"), lives(3, "x-3 x-3-1")),
    ),
    Row(
        "a revision is made for the hash on the leaders' StatefulSet",
        *(serving(2), delete_all(CONTROLLER_REVISIONS), revisions(1), rolled_out(2), lives(1, "x-0 x-1")),
        unlike=Reason.STATEFUL_SETS,
    ),
    Row(
        "LeaderReady holds each group's workers for its own leader",
        *(create(replicas=4, spec={"startupPolicy": "LeaderReady"}), pods("x-0 x-1 x-2 x-3")),
        *(ready(0, 1), pods("x-0 x-0-1 x-1 x-1-1 x-2 x-3")),
        *(ready(2, 3), groups("uuuu", PROGRESSING)),
    ),
    Row(
        "LeaderCreated holds none",
        *(create(replicas=4, spec={"startupPolicy": "LeaderCreated"}), groups("uuuu", PROGRESSING)),
    ),
    Row(
        "a broken lower group counts against maxUnavailable",
        *(serving(4, maxUnavailable=2), report("x-1-1", ready=False), groups("AuAA", PROGRESSING)),
        *(new_workers(), groups("OoOu"), *finishes(4)),
    ),
    Row(
        "a rollout moves although no group is ready",
        *(serving(2), report("x-0-1", "x-1-1", ready=False), new_workers(), groups("ou")),
        *(ready(1), groups("uA")),
        *(ready(0), rolled_out(2)),
    ),
    Row(
        "a new size is a rollout",
        *(available(size=3), edit(group(size=4)), *finishes(2)),
        event("GroupsUpdating", "Rolling Upgrade is in progress, with 2 groups ready of total 2 groups"),
    ),
    Row(
        "a rollout rests at the partition, and follows it down",
        *(serving(6, partition=4), rolled_out(6), new_workers(), groups("OOOOOu")),
        *(ready(5), groups("OOOOuA")),
        *(ready(4), groups("OOOOAA", AVAILABLE)),
        *(edit(rolling(partition=2)), groups("OOOuAA")),
        *(ready(3), groups("OOuAAA")),
        *(ready(2), groups("OOAAAA", AVAILABLE)),
    ),
    Row(
        "the surge group stays until the partition is lifted",
        *(serving(3, maxSurge=1, partition=2), rolled_out(3), new_workers(), groups("OOuu")),
        *(ready(3, 2), groups("OOAA", AVAILABLE)),
        *(edit(rolling(partition=0)), groups("uuAA")),
        *(ready(1, 0), rolled_out(3)),
    ),
    Row("each leader owns a PodGroup", unlike=Reason.GANG),
    Row("a rollout replaces the PodGroups", unlike=Reason.GANG),
]
