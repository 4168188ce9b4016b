import pytest

from covey.api.errors import CoveyError
from covey.ops.conditions import WantedCondition

READY = {"type": "Ready", "status": "True"}


@pytest.mark.parametrize(
    ("status", "shortfall"),
    [
        ({"conditions": [READY]}, ""),
        ({"conditions": [{**READY, "status": True}]}, ""),
        ({"conditions": [{**READY, "observedGeneration": 2}], "observedGeneration": 1}, ""),
        ({"conditions": [READY], "observedGeneration": 1}, "has Ready from generation 1, and is at 2"),
        ({"conditions": [{**READY, "type": "Bound"}]}, "has no condition Ready, only Bound"),
        ({"conditions": ["Ready"]}, "has no condition Ready"),
        ({"conditions": 3}, "has no condition Ready"),
        ("up", "has no condition Ready"),
    ],
)
def test_shortfall(status, shortfall):
    obj = {"metadata": {"generation": 2}, "status": status}
    assert WantedCondition.parse("Ready").shortfall(obj) == shortfall


@pytest.mark.parametrize("text", ["", "=True", "Ready="])
def test_a_condition_needs_a_type_and_no_empty_status(text):
    with pytest.raises(CoveyError, match="TYPE=STATUS"):
        WantedCondition.parse(text)
