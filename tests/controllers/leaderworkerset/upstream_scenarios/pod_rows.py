"""test/integration/webhooks/pod_test.go. Here the controller makes the pods, with no webhook."""

from hashlib import sha1

from covey.api.lws_labels import EXCLUSIVE, GROUP_KEY, SUBGROUP_EXCLUSIVE, SUBGROUP_INDEX, SUBGROUP_KEY
from covey.api.well_known import HOSTNAME, LWS_GROUP_INDEX, LWS_NAME, LWS_WORKER_INDEX, ZONE
from tests.controllers.leaderworkerset.upstream_scenarios.actions import (
    create,
    create_plain_pod,
    schedule,
    with_tpus,
)
from tests.controllers.leaderworkerset.upstream_scenarios.checks import (
    REQUIRED,
    exclusive,
    marked,
    no_tpus,
    pods,
    term,
    tpu_slice,
    untouched,
    variables_begin,
)
from tests.controllers.leaderworkerset.upstream_scenarios.row import Reason, Row
from tests.support.set_manifests import template

TPUS, PLAIN = with_tpus(), template()
FIVE_HOSTS = "x-0.x x-0-1.x x-0-2.x x-0-3.x x-0-4.x"
BOTH_TOPOLOGIES = {"annotations": {EXCLUSIVE: ZONE, SUBGROUP_EXCLUSIVE: HOSTNAME}}
INIT = {"name": "first", "image": "host", "env": [{"name": "MINE", "value": "1"}]}


def one_group(size, leader=TPUS, worker=TPUS, each=None, **more):
    subgroups = each and {"subGroupSize": each}
    return create(
        replicas=1, size=size, leaderTemplate=leader, workerTemplate=worker, subGroupPolicy=subgroups, **more
    )


def key(text):
    return sha1(text.encode()).hexdigest()


def in_subgroup(name, index):
    return marked(name, {SUBGROUP_INDEX: str(index), SUBGROUP_KEY: key(f"x-0/{index}")})


def with_own_terms(topology, expected):
    own = [term(topology, {"key": "mine", "operator": "Exists"})]
    leader = template(affinity={kind: {REQUIRED: own} for kind in ("podAffinity", "podAntiAffinity")})
    return one_group(4, leader, annotations={EXCLUSIVE: ZONE}), exclusive("x-0", expected, given=own)


ROWS = [
    Row("a pod of no set keeps its labels", create_plain_pod(PLAIN), untouched(PLAIN)),
    Row(
        "a worker is labelled with its place",
        *(create(), marked("x-1-1", {LWS_NAME: "x", LWS_GROUP_INDEX: "1", LWS_WORKER_INDEX: "1"})),
    ),
    Row(
        "a leader is labelled with its place and its group's key",
        create(),
        marked(
            "x-1",
            {LWS_GROUP_INDEX: "1", LWS_WORKER_INDEX: "0", GROUP_KEY: key("default/x-1"), SUBGROUP_KEY: None},
        ),
    ),
    Row("an extra leader joins the first subgroup", one_group(5, each=4), in_subgroup("x-0", 0)),
    Row(
        "a worker's subgroup, counted with the leader",
        one_group(4, worker=PLAIN, each=2),
        in_subgroup("x-0-3", 1),
    ),
    Row("a worker's subgroup, counted without it", one_group(5, PLAIN, each=2), in_subgroup("x-0-4", 1)),
    Row("a pod of no set gets no TPU variables", create_plain_pod(TPUS), untouched(TPUS)),
    Row("nor does a leader without TPUs", one_group(2, PLAIN), no_tpus("x-0")),
    Row("nor a worker without TPUs", one_group(3, worker=PLAIN), no_tpus("x-0-2")),
    Row("a leader with TPUs lists its group", one_group(5), tpu_slice("x-0", FIVE_HOSTS, 0)),
    Row(
        "it uses the group's own subdomain",
        one_group(5, policy="UniquePerReplica"),
        tpu_slice("x-0", FIVE_HOSTS.replace(".x", ".x-0"), 0),
        variables_begin("x-0", LWS_LEADER_ADDRESS="x-0.x-0.default"),
    ),
    Row("a subgroup may be the whole group", one_group(5, each=5), tpu_slice("x-0", FIVE_HOSTS, 0)),
    Row("a worker lists a leader that has TPUs", one_group(5), tpu_slice("x-0-3", FIVE_HOSTS, 3)),
    Row("in the first subgroup too", one_group(10, each=5), tpu_slice("x-0-3", FIVE_HOSTS, 3)),
    Row(
        "a worker leaves out a leader that has none",
        *(one_group(5, PLAIN), tpu_slice("x-0-3", "x-0-1.x x-0-2.x x-0-3.x x-0-4.x", 2)),
    ),
    Row(
        "and subgroups are then counted from the first worker",
        *(one_group(11, PLAIN, each=5), tpu_slice("x-0-7", "x-0-6.x x-0-7.x x-0-8.x x-0-9.x x-0-10.x", 1)),
    ),
    Row("a slice of two", one_group(2), tpu_slice("x-0-1", "x-0.x x-0-1.x", 1)),
    Row("a slice of one", one_group(1), tpu_slice("x-0", "x-0.x", 0)),
    Row(
        "only the container with TPUs is told", one_group(1, with_tpus(plain=1)), tpu_slice("x-0", "x-0.x", 0)
    ),
    Row(
        "a leader claims its exclusive topology",
        *(one_group(4, annotations={EXCLUSIVE: ZONE}), exclusive("x-0", {ZONE: GROUP_KEY})),
    ),
    Row(
        "and its subgroup's as well",
        *(
            one_group(4, each=2, **BOTH_TOPOLOGIES),
            exclusive("x-0", {ZONE: GROUP_KEY, HOSTNAME: SUBGROUP_KEY}),
        ),
    ),
    Row(
        "a worker claims only its subgroup's",
        *(
            one_group(4, each=2, **BOTH_TOPOLOGIES),
            schedule("x-0"),
            exclusive("x-0-1", {HOSTNAME: SUBGROUP_KEY}),
        ),
    ),
    Row("without a topology there is no affinity", one_group(4), exclusive("x-0", {})),
    Row("terms for that topology are not doubled", *with_own_terms(ZONE, {})),
    Row("terms for another topology stay", *with_own_terms("rack", {ZONE: GROUP_KEY})),
    Row(
        "the leader's address comes first in every container",
        create(workerTemplate=template(initContainers=[INIT])),
        variables_begin(
            "x-1-1", LWS_LEADER_ADDRESS="x-1.x.default", LWS_GROUP_SIZE="2", LWS_WORKER_INDEX="1"
        ),
    ),
    Row("a pod of no set is admitted", create_plain_pod(PLAIN), pods("x-9")),
    Row("a pod names its PodGroup", unlike=Reason.GANG),
]
