"""`Reason`, a node in the tree of causes, and the helpers that several explainers share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from covey.api.cluster_state import ClusterState
from covey.api.objects import Obj, dig, name_of, namespace_of, resource_version_of, uid_of
from covey.api.resources import EVENTS
from covey.ops.timeline.restart_loops import RestartLoop

CORRECT_THE_SELECTOR = "correct the selector; relabelling a running pod may take it from its controller"
_BUILT_IN_FINALIZERS = {
    "kubernetes.io/pvc-protection",
    "kubernetes.io/pv-protection",
    "foregroundDeletion",
    "orphan",
}


class LogSource(NamedTuple):
    pod: Obj
    container: str
    previous: bool = False


@dataclass(frozen=True, slots=True)
class Reason:
    text: str
    advice: str = ""
    causes: Sequence["Reason"] = ()
    #: The log whose last lines belong in `excerpt`.
    log: LogSource | RestartLoop | None = None
    excerpt: Sequence[str] = ()

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def as_json(self) -> Obj:
        causes = [cause.as_json() for cause in self.causes]
        return {"text": self.text, "advice": self.advice, "excerpt": list(self.excerpt), "causes": causes}

    def _lines(self) -> Iterator[str]:
        first, *rest = self.text.strip().splitlines() or [""]
        yield first
        yield from (f"  | {line}" for line in (*rest, *self.excerpt))
        yield from (f"  {line}" for cause in self.causes for line in cause._lines())
        if self.advice:
            yield f"  -> {self.advice}"


def name_arguments(obj: Obj) -> str:
    """Return the object's name as a command's arguments, with `-n` if it needs one."""
    return name_of(obj) + ("" if namespace_of(obj) in ("", "default") else f" -n {namespace_of(obj)}")


def warnings_about(obj: Obj, state: ClusterState) -> list[Obj]:
    """Return the object's Warning events, newest first."""
    events = state.all(EVENTS, namespace_of(obj))
    own = (e for e in events if dig(e, "involvedObject", "uid") == uid_of(obj) and e.get("type") == "Warning")
    return sorted(own, key=resource_version_of, reverse=True)


def held_by_finalizers(obj: Obj) -> Iterator[Reason]:
    if finalizers := obj["metadata"].get("finalizers"):
        advice = (
            "get whatever added a finalizer running, so that it removes it; removing one by hand skips its "
            "work, such as a backup or handing over data"
        )
        if _BUILT_IN_FINALIZERS.issuperset(finalizers):
            advice = "they go by themselves once that is safe"
        yield Reason(f"its deletion waits for the finalizers {', '.join(finalizers)}", advice)
