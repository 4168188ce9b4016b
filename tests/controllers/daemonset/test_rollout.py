import pytest

from covey.controllers.daemonset.rollout import NodePods, limits_of, nodes_to_replace, nodes_to_surge

#: O old, N new, B both, . neither. Lower case is unavailable.
PODS = {"o": (0, 1), "n": (1, 0), "b": (1, 1), ".": (0, 0)}


def nodes(sketch):
    return [NodePods(str(i), *PODS[letter.lower()], letter.isupper()) for i, letter in enumerate(sketch)]


@pytest.mark.parametrize(
    ("sketch", "limit", "chosen"),
    [("OOO", 1, "0"), ("NOO", 2, "12"), ("nOO", 1, ""), (".OO", 2, "1"), ("OOo", 1, "2"), ("noo", 1, "12")],
)
def test_replacing(sketch, limit, chosen):
    assert nodes_to_replace(nodes(sketch), limit) == list(chosen)


@pytest.mark.parametrize(
    ("sketch", "limit", "chosen"), [("OOO", 2, "01"), ("BOO", 1, ""), ("nOO", 1, "1"), ("BOo", 1, "2")]
)
def test_surging(sketch, limit, chosen):
    assert nodes_to_surge(nodes(sketch), limit) == list(chosen)


@pytest.mark.parametrize(("surge", "unavailable", "limits"), [("10%", 0, (1, 0)), (0, "34%", (0, 2))])
def test_percentages_round_up(surge, unavailable, limits):
    rolling = {"maxSurge": surge, "maxUnavailable": unavailable}
    assert limits_of({"type": "RollingUpdate", "rollingUpdate": rolling}, 3) == limits
