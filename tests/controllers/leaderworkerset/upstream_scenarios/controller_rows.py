"""The first part of test/integration/controllers/leaderworkerset_test.go: scaling, status and restarts."""

from covey.api import lws_labels
from covey.api.resources import SERVICES, STATEFUL_SETS
from covey.api.well_known import ZONE
from tests.controllers.leaderworkerset.upstream_scenarios.actions import (
    all_ready,
    available,
    clear_conditions,
    create,
    delete,
    edit,
    report,
    scale_as_an_autoscaler,
    schedule,
)
from tests.controllers.leaderworkerset.upstream_scenarios.checks import (
    PROGRESSING,
    count,
    event,
    groups,
    lives,
    marked,
    pods,
    rolled_out,
    scale_reads,
    services,
)
from tests.controllers.leaderworkerset.upstream_scenarios.row import Reason, Row

WHOLE_GROUP = "x-0 x-0-1 x-0-2 x-0-3"
RECREATED = "Worker pod x-0-1 failed, deleted leader pod x-0 to recreate group 0: pod x-0-1 was deleted"
STARTED = event("GroupsProgressing", "Replicas are progressing, with 0 groups ready of total 2 groups")
BECAME_READY = event("AllGroupsReady", "All replicas are ready, with 2 groups ready of total 2 groups")
ONLY_THE_WORKER_IS_REPLACED = (delete("x-0-1"), lives(2, "x-0-1"), lives(1, "x-0 x-0-2 x-0-3"))
ONE_IS_PENDING = report("x-0", "x-0-1", "x-0-3", ready=True)

ROWS = [
    Row("more replicas add groups", create(), edit(replicas=3), groups("uuu", PROGRESSING)),
    Row("fewer replicas remove groups", create(replicas=4), edit(replicas=3), groups("uuu", PROGRESSING)),
    Row("every group can be scaled away", create(), edit(replicas=0), rolled_out(0)),
    Row("an empty set can grow", create(replicas=0), edit(replicas=3), groups("uuu", PROGRESSING)),
    Row("a leader alone is a group", create(size=1), pods("x-0 x-1"), all_ready, rolled_out(2)),
    Row("a set may start empty", create(replicas=0), rolled_out(0)),
    Row(
        "creation is announced for each StatefulSet",
        *(create(), groups("uu", PROGRESSING), count(STATEFUL_SETS, 0), STARTED),
        unlike=Reason.STATEFUL_SETS,
    ),
    Row(
        "the workers' StatefulSet comes back",
        *(create(), delete("x-0-1"), lives(2, "x-0-1"), groups("uu", PROGRESSING)),
        unlike=Reason.STATEFUL_SETS,
    ),
    Row("the set gets a headless Service", create(), services("x")),
    Row("that Service comes back", create(), delete("x", SERVICES), services("x")),
    Row("each replica can have its own Service", create(policy="UniquePerReplica"), services("x-0 x-1")),
    Row(
        "the leaders' StatefulSet comes back",
        *(create(), delete("x-0"), delete("x-1"), lives(2, "x-0 x-1"), groups("uu", PROGRESSING)),
        unlike=Reason.STATEFUL_SETS,
    ),
    Row("the scale counts groups and selects leaders", create(), scale_reads(2)),
    Row("an autoscaler can write the scale", create(), scale_as_an_autoscaler(3), scale_reads(3)),
    Row("ready groups make the set Available", available(), rolled_out(2)),
    Row(
        "Progressing and Available take turns",
        *(create(), groups("uu", PROGRESSING), STARTED),
        *(all_ready, rolled_out(2), BECAME_READY),
        *(edit(replicas=3), groups("AAu", PROGRESSING)),
        event("GroupsProgressing", "Replicas are progressing, with 2 groups ready of total 3 groups"),
    ),
    Row(
        "under an exclusive topology, workers wait for their leader's node",
        *(create(annotations={lws_labels.EXCLUSIVE: ZONE}), pods("x-0 x-1")),
        marked("x-0", annotations={lws_labels.EXCLUSIVE: ZONE}),
        *(schedule("x-0"), pods("x-0 x-0-1 x-1")),
        marked("x-0-1", annotations={lws_labels.EXCLUSIVE: ZONE}),
    ),
    Row(
        "restart policy None spares the group",
        *(create(replicas=1, size=4, restartPolicy="None"), *ONLY_THE_WORKER_IS_REPLACED),
    ),
    Row(
        "a lost worker takes its group with it",
        *(available(replicas=1, size=4), delete("x-0-1"), lives(2, WHOLE_GROUP)),
        event("RecreateGroup", RECREATED),
        unlike=Reason.CAUSE,
    ),
    Row(
        "the after-start annotation spares a group with a pending pod",
        create(replicas=1, size=4, annotations={lws_labels.RECREATE_AFTER_START: "true"}),
        *(ONE_IS_PENDING, *ONLY_THE_WORKER_IS_REPLACED),
    ),
    Row(
        "RecreateGroupAfterStart spares a group with a pending pod",
        create(replicas=1, size=4, restartPolicy="RecreateGroupAfterStart"),
        *(ONE_IS_PENDING, *ONLY_THE_WORKER_IS_REPLACED),
    ),
    Row(
        "RecreateGroupAfterStart recreates a group that has started",
        create(replicas=1, size=4, restartPolicy="RecreateGroupAfterStart"),
        *(report(*WHOLE_GROUP.split(), ready=False), delete("x-0-1"), lives(2, WHOLE_GROUP)),
        event("RecreateGroup", RECREATED),
        unlike=Reason.CAUSE,
    ),
    Row("a new set is Progressing, and says so", create(), groups("uu", PROGRESSING), STARTED),
    Row(
        "a first start is no update", create(replicas=4, rollout={"maxSurge": 2}), groups("uuuu", PROGRESSING)
    ),
    Row("erased conditions come back", create(), clear_conditions, groups("uu", PROGRESSING)),
    Row("an Available set says so", available(), rolled_out(2), BECAME_READY),
]
