"""No pass does work in proportion to what it was asked for. The bounds are lowered to keep the sets small."""

import asyncio
from dataclasses import replace

import pytest

from covey.api.objects import condition_of, has_condition, name_of, with_metadata
from covey.api.resources import CONFIG_MAPS, NAMESPACES, PODS
from covey.controllers.common.sets import controller, sync
from covey.controllers.common.sets.lister import CountingLister
from covey.controllers.garbage_collector.planner import plan_terminating_owner
from covey.controllers.leaderworkerset.controller import LeaderWorkerSetController
from covey.controllers.namespace.planner import plan_deletion
from covey.controllers.statefulset.controller import StatefulSetController
from covey.reconcile.actions import MAX_ACTIONS_PER_PASS, Create, flatten
from covey.reconcile.context import Context
from covey.scheduler import scheduler
from tests.controllers.common.sets.scenario import Scenario
from tests.support.objects import new_object, pod
from tests.support.set_manifests import lws, statefulset
from tests.support.waiting import eventually, running

BATCH, READS = 8, 32


class Passes(Scenario):
    """Notes what each pass over a set read and planned, and calls `after_pass`."""

    def __init__(self):
        super().__init__()
        self.reads, self.actions = [], []
        self.after_pass = lambda: None

    def sync_set(self, planner, view, backlog):
        lister = CountingLister(view.lister)
        plan = sync.sync_set(planner, replace(view, lister=lister), backlog)
        self.reads.append(lister.reads)
        self.actions.append(list(flatten(plan.actions)))
        self.after_pass()
        return plan

    def created(self, since=0):
        actions = (action for each in self.actions[since:] for action in each)
        return [name_of(a.obj) for a in actions if isinstance(a, Create) and a.resource is PODS]


@pytest.fixture
def passes(monkeypatch):
    cluster = Passes()
    for module in (
        "common.sets.sync",
        "statefulset.planner",
        "leaderworkerset.planner",
        "leaderworkerset.sync_group",
    ):
        monkeypatch.setattr(f"covey.controllers.{module}.BATCH_SIZE", BATCH)
    monkeypatch.setattr(sync, "READS_PER_PASS", READS)
    monkeypatch.setattr(controller, "sync_set", cluster.sync_set)
    cluster.start(StatefulSetController, LeaderWorkerSetController)
    yield cluster
    cluster.process.kill()


@pytest.mark.parametrize("manifest", [lws(replicas=20, size=16), statefulset(replicas=320, burst="all")])
def test_a_pass_over_a_set_reads_and_writes_a_bounded_amount(passes, manifest):
    made = passes.create(manifest)
    assert len(passes.pods()) == 320
    passes.patch(made, {"metadata": {"annotations": {"reread": "everything"}}})
    passes.process.run()
    assert max(passes.reads) <= 4 * READS
    assert max(map(len, passes.actions)) <= 4 * BATCH


def test_a_correction_takes_hold_at_the_next_pass(passes):
    x = passes.create(lws(replicas=16, size=16))

    def correct():
        if len(passes.actions) == 10:
            passes.patch(x, {"spec": {"replicas": 2, "leaderWorkerTemplate": {"size": 2}}})
            passes.process.client.deliver(lagging={"Pod"})

    passes.after_pass = lambda: passes.process._loop.call_soon(correct)
    passes.process.run()
    assert "x-15" in passes.created()
    assert {name.split("-")[1] for name in passes.created(since=10)} == {"0", "1"}
    assert max(passes.reads) <= 4 * READS


def test_a_conflict_stays_reported_while_other_groups_fill_the_passes(passes):
    passes.create(pod("x-0-1") | {"kind": "Pod"})
    passes.create(lws(replicas=8, size=16))
    assert len(passes.pods()) == 8 * 16
    reported = [
        has_condition(obj, "NameConflict")
        for _, obj in passes.log
        if obj["kind"] == "LeaderWorkerSet" and condition_of(obj, "NameConflict")
    ]
    assert set(reported) == {True}


def test_deleting_a_namespace_or_orphaning_dependents_goes_in_batches():
    many = [
        with_metadata(new_object(CONFIG_MAPS, f"c{i}"), resourceVersion="1")
        for i in range(3 * MAX_ACTIONS_PER_PASS)
    ]
    plan = plan_deletion(new_object(NAMESPACES, "going"), {CONFIG_MAPS: many}, now=5)
    assert (len(plan.actions), plan.wake_at) == (MAX_ACTIONS_PER_PASS, 5)
    owner = with_metadata(many[0], uid="u", deletionTimestamp="2030-01-01T00:00:00Z", finalizers=["orphan"])
    unread = ((CONFIG_MAPS, each) for each in many)
    assert len(plan_terminating_owner(CONFIG_MAPS, owner, unread)) == MAX_ACTIONS_PER_PASS
    assert len(list(unread)) == 2 * MAX_ACTIONS_PER_PASS


async def test_the_scheduler_lets_the_loop_run_between_batches_of_pods(idle_control_plane, monkeypatch):
    loop, in_this_turn, counts, schedule_pod = asyncio.get_running_loop(), [], [], scheduler.schedule_pod

    def counted(*arguments):
        in_this_turn.append(arguments)
        counts.append(len(in_this_turn))
        loop.call_soon(in_this_turn.clear)
        return schedule_pod(*arguments)

    monkeypatch.setattr(scheduler, "schedule_pod", counted)
    await asyncio.gather(*(idle_control_plane.make_pod(f"p{i}") for i in range(150)))
    context = Context(idle_control_plane.client)
    async with running(context, scheduler.Scheduler(context)):
        await eventually(lambda: len(counts) >= 150)
    assert max(counts) <= 64
