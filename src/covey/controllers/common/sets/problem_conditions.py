"""The conditions by which a set reports what only its user can fix."""

from collections.abc import Iterator, Sequence

from covey.api.objects import Obj, condition_of
from covey.controllers.common.sets.steps import Wait, WaitReason

_PROBLEMS = (WaitReason.NAME_CONFLICT, WaitReason.INVALID_SPEC)


def problem_conditions(obj: Obj, waits: Sequence[Wait]) -> Iterator[Obj]:
    """Each appears when it first holds, and stays."""
    for problem in _PROBLEMS:
        if wait := next((wait for wait in waits if wait.reason is problem), None):
            yield {"type": problem.value, "status": "True", "reason": problem.value, "message": str(wait)}
        elif condition_of(obj, problem):
            yield {"type": problem.value, "status": "False", "reason": "Resolved", "message": "Resolved"}
