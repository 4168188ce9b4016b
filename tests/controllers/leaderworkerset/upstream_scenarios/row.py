"""A scenario: its steps, and why it does not hold, if it does not."""

from enum import Enum


class Reason(Enum):
    """Each value starts a line of the table in docs/leaderworkerset.md."""

    GANG = "Gang scheduling"
    STATEFUL_SETS = "Child StatefulSets"
    CAUSE = "The exact text of `RecreateGroup`"
    SECOND_CHANGE = "A second change in mid-rollout"
    METRICS = "controller-runtime's metrics"


class Row:
    """With `unlike`, upstream's expectation is not met, and any steps pin what covey does instead."""

    def __init__(self, title, *steps, unlike=None):
        self.title, self.steps, self.unlike = title, steps, unlike
