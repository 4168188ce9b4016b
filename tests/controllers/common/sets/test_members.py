import pytest
from hypothesis import given
from hypothesis import strategies as st

from covey.controllers.common.sets.members import Member, MemberIndex, cannot_run


@pytest.mark.parametrize(
    ("node", "status", "expected"),
    [
        ("", {}, False),
        ("", {"conditions": [{"type": "PodScheduled", "reason": "Unschedulable"}]}, True),
        ("", {"conditions": [{"type": "PodScheduled", "reason": "SchedulingGated"}]}, False),
        ("n", {"containerStatuses": [{"state": {"waiting": {"reason": "ContainerCreating"}}}]}, False),
        ("n", {"containerStatuses": [{"state": {"waiting": {"reason": "ImagePullBackOff"}}}]}, True),
        (
            "n",
            {"containerStatuses": [{"state": {"waiting": {"reason": "CreateContainerConfigError"}}}]},
            True,
        ),
        ("n", {"containerStatuses": [{"state": {"running": {}}, "restartCount": 4}]}, False),
        ("n", {"initContainerStatuses": [{"state": {"terminated": {"exitCode": 0}}}]}, False),
        ("n", {"initContainerStatuses": [{"state": {"terminated": {"exitCode": 1}}}]}, True),
        ("n", {"phase": "Failed"}, True),
    ],
)
def test_cannot_run(node, status, expected):
    assert cannot_run({"spec": {"nodeName": node}, "status": status}) is expected


SMALL = st.integers(0, 12)
POD = {"metadata": {}, "spec": {}}


MEMBERS = st.builds(Member, st.just(POD), st.sampled_from("ab"), st.none() | SMALL, st.booleans())


@given(st.lists(st.tuples(st.integers(0, 4), st.none() | MEMBERS)), st.integers(1, 6))
def test_the_member_index_agrees_with_a_scan(changes, min_ready):
    index, now = MemberIndex(), 12
    for ordinal, member in changes:
        index.put(ordinal, member)
    members = {ordinal: member for ordinal, member in dict(changes).items() if member}
    due = {i: m.ready_since + min_ready for i, m in members.items() if m.ready_since is not None}
    states = index.states("a", now, min_ready)
    assert set(states.present) == set(members)
    assert set(states.updated) == {i for i, member in members.items() if member.revision == "a"}
    assert set(states.stalled) == {i for i, member in members.items() if member.stalled}
    assert set(states.available) == {i for i in due if due[i] <= now}
    assert index.next_available_at(now, min_ready) == min((t for t in due.values() if t > now), default=None)
