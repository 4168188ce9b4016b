"""The schedule of `random`."""

import pytest

from covey.faults.fault import fault_object
from covey.faults.planner import read_fault
from covey.faults.random.planner import RandomFault, drawable_kinds
from covey.faults.target import Target

KINDS = ["disk", "kill", "link", "partition", "pause", "power-off"]


def schedule(seed, names=("a", "b", "c"), kinds=KINDS, duration=200):
    spec = RandomFault.spec(Target("x", names=names), seed, 2, kinds)
    return read_fault(fault_object({**spec, "duration": duration}, name="random-1")).details()


def test_it_follows_from_the_seed_and_the_names():
    _, *steps, replay = schedule(7)
    assert steps == schedule(7, ("c", "a", "b"), KINDS[::-1])[1:-1] != schedule(8)[1:-1]
    assert steps[:5] == schedule(7, duration=10)[1:-1]
    assert (len(steps), {step.split()[1] for step in steps}) == (100, set(KINDS))
    assert replay.endswith(f"random a,b,c --seed 7 --kinds {','.join(KINDS)} --interval 2s --for 200s -n x")


def test_a_kind_is_drawn_only_where_it_can_act():
    claim = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}
    plain, stateful = (
        {"metadata": {"name": name, "uid": name}, "spec": spec} for name, spec in (("a", {}), ("b", claim))
    )
    assert {"disk", "link", "partition"} & set(drawable_kinds([stateful])) == {"disk"}
    assert {"disk", "link", "partition"} & set(drawable_kinds([stateful, plain])) == {"link", "partition"}


@pytest.mark.parametrize(("names", "kinds"), [((), ["kill"]), (("a",), ["partition"]), (("a",), ["random"])])
def test_a_schedule_that_cannot_be_drawn_is_no_fault(names, kinds):
    assert read_fault({"spec": RandomFault.spec(Target("x", names=names), 1, 2, kinds)}) is None
