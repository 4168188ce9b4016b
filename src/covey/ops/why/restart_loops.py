"""Names the container behind a restart loop, which the pods' statuses may no longer show."""

from collections.abc import Sequence
from dataclasses import replace

from covey.api.cluster_state import ClusterState
from covey.api.objects import Key, Obj, labels_of, name_of, namespace_of, uid_of
from covey.api.pods import is_ready
from covey.api.resources import PODS
from covey.api.well_known import LWS_GROUP_INDEX, LWS_NAME
from covey.ops.timeline.restart_loops import RestartLoop
from covey.ops.why.containers import out_of_memory
from covey.ops.why.reason import Reason, name_arguments

_LOOPS_SHOWN = 3


def loops_of(obj: Obj, state: ClusterState, loops: Sequence[RestartLoop]) -> list[RestartLoop]:
    """The loops that bear on a workload or a pod."""
    loops = [loop for loop in loops if loop.namespace == namespace_of(obj)]
    if not loops:
        return []
    pods, labels = [obj] if obj["kind"] == "Pod" else state.pods_of(obj), labels_of(obj)
    names = set(map(name_of, pods))
    sets = {
        f"leaderworkerset/{name_of(o)}" for o in (obj, *state.children(obj)) if o["kind"] == "LeaderWorkerSet"
    }
    in_group = obj["kind"] == "Pod" and LWS_NAME in labels
    leader = f"{labels[LWS_NAME]}-{labels.get(LWS_GROUP_INDEX)}" if in_group else ""

    def matters(loop: RestartLoop) -> bool:
        if loop.pod in names:
            return True
        if loop.workload == f"leaderworkerset/{labels.get(LWS_NAME)}" and leader:
            return loop.pod == leader or loop.pod.startswith(f"{leader}-")
        # A group's workers are missing while it is recreated.
        return loop.workload in sets

    return sorted(filter(matters, loops), key=RestartLoop.culprit_first)


def with_restart_loops(reason: Reason, obj: Obj, state: ClusterState, loops: Sequence[RestartLoop]) -> Reason:
    """Puts the loops that `reason` does not tell of before its causes."""
    hidden = [loop for loop in loops_of(obj, state, loops) if not _shows_in_status(loop, state)]
    if not hidden:
        return reason
    first = [_explain(loop, state) for loop in hidden[:_LOOPS_SHOWN]]
    if len(hidden) > _LOOPS_SHOWN:
        first.append(Reason(f"{len(hidden) - _LOOPS_SHOWN} more containers have crashed"))
    if hidden[0].crashes == 1:
        return replace(reason, causes=[*first, *reason.causes])
    rest = reason.causes
    if rest and hidden[0].is_in_group:
        rest = [Reason("the rest may only follow from that:", causes=rest)]
    return replace(reason, text=f"{reason.text}, and in a restart loop", causes=[*first, *rest])


def _shows_in_status(loop: RestartLoop, state: ClusterState) -> bool:
    """Whether the explanation of an unready pod covers it. In a group, that may be about to go."""
    pod = state.get(PODS, Key(loop.namespace, loop.pod))
    return pod is not None and uid_of(pod) == loop.uid and not is_ready(pod) and not loop.is_in_group


def _explain(loop: RestartLoop, state: ClusterState) -> Reason:
    pod, causes = state.get(PODS, Key(loop.namespace, loop.pod)), []
    if pod and loop.reason == "OOMKilled":
        causes.append(out_of_memory(pod, loop.container))
    if pod and uid_of(pod) == loop.uid and pod["status"].get("phase") == "Running" and not loop.is_in_group:
        advice = f"read its whole log with `covey logs {name_arguments(pod)} -c {loop.container} --previous`"
    else:
        advice = "`covey timeline` lists every exit, and `covey logs -f` shows the next run"
    if not pod or uid_of(pod) != loop.uid:
        replaced = "its group has been recreated" if loop.is_in_group else "the pod has been replaced"
        causes.append(Reason(f"{replaced} since, so the pod's status does not show this"))
    return Reason(str(loop), advice, causes, loop)
