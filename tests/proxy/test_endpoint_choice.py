"""The choice of a Service's endpoints, as data."""

import pytest

from covey.api.affinity_annotations import Affinity
from covey.api.well_known import ZONE
from covey.proxy.endpoint_choice import (
    NODE_NAME,
    NODE_ZONE,
    Backend,
    BackendAddress,
    EndpointChooser,
    TrafficPolicy,
    topology_labels_of,
)

KEYS = ("x", "y", "z")


def sketch(text):
    """`ab.`: the values of x, y and z, with `.` for none. A trailing `u` is unready and `t` terminating."""
    return [
        Backend(BackendAddress(f"10.0.0.{n}", 80), len(word) == 3, word[3:] == "t", values=values(word))
        for n, word in enumerate(text.split())
    ]


def values(word):
    return tuple(None if letter == "." else letter for letter in word[:3])


def numbers(tier):
    return [int(target.ip.rpartition(".")[2]) for target in tier]


@pytest.mark.parametrize(
    ("client", "backends", "minimum", "chosen"),
    [
        ("aaa", "aaa aab bbb", 1, [0]),  # a full match
        ("aaa", "abb aab bbb", 1, [1]),  # the best partial match
        ("aaa", "abb bba bbb", 1, [0, 1]),  # a tie: no key outranks another
        ("aaa", "bbb ccc", 1, [0, 1]),  # zero is a score like any other
        ("a..", "b.. abb", 1, [1]),  # missing matches nothing, not even missing
        ("aaa", "aaa aab aba bbb", 2, [0, 1, 2]),  # a lower tier joins whole
        ("aaa", "aaa bbb", 5, [0, 1]),
        ("aaa", "aaau aab", 1, [1]),
        ("aaa", "aaat bbb", 1, [1]),  # any ready endpoint beats one that is going
        ("aaa", "aaat bbbt aaau", 1, [0]),
        ("aaa", "aaau", 1, []),
    ],
)
def test_affinity(client, backends, minimum, chosen):
    chooser = EndpointChooser(TrafficPolicy(Affinity(KEYS, minimum)), sketch(backends))
    assert numbers(chooser.tier(dict(zip(KEYS, values(client), strict=True)))) == chosen


def test_a_pods_label_hides_its_nodes():
    pod, node = ({"metadata": {"labels": labels}} for labels in ({ZONE: "mine"}, {ZONE: "a", "rack": "1"}))
    assert topology_labels_of(pod, "n", node) == {ZONE: "mine", "rack": "1", NODE_NAME: "n", NODE_ZONE: "a"}
