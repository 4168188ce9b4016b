"""The columns that `kubectl get` prints for the Pod kind."""

from covey.api.columns import AGE, NAME, NONE, Column, age, computed_column, field_column, list_at
from covey.api.objects import Obj, condition_of, dig, has_condition, is_terminating
from covey.api.pods import is_finished, is_ready, is_sidecar, phase_of


def _sidecars(pod: Obj) -> set[str]:
    return {c["name"] for c in list_at(pod, "spec", "initContainers") if is_sidecar(c)}


def _pending_init(pod: Obj) -> int | None:
    """Returns the index of the init container that the pod is waiting for."""
    sidecars = _sidecars(pod)
    for position, status in enumerate(list_at(pod, "status", "initContainerStatuses")):
        succeeded = dig(status, "state", "terminated", "exitCode") == 0
        if not succeeded and not (status.get("name") in sidecars and status.get("started")):
            return position
    return None


def _is_initializing(pod: Obj) -> bool:
    return _pending_init(pod) is not None and not has_condition(pod, "Initialized")


def _sidecar_and_container_statuses(pod: Obj) -> list[Obj]:
    """Returns the statuses of the sidecars and the regular containers."""
    sidecars = _sidecars(pod)
    statuses = [s for s in list_at(pod, "status", "initContainerStatuses") if s.get("name") in sidecars]
    return statuses + list_at(pod, "status", "containerStatuses")


def _is_serving(status: Obj) -> bool:
    return bool(status.get("ready")) and dig(status, "state", "running") is not None


def _ready(pod: Obj) -> str:
    total = len(list_at(pod, "spec", "containers")) + len(_sidecars(pod))
    return f"{sum(map(_is_serving, _sidecar_and_container_statuses(pod)))}/{total}"


def _state_reason(status: Obj) -> str:
    """Returns the reason why a container is waiting or has terminated, or an empty string."""
    ended = dig(status, "state", "terminated")
    if ended is None:
        return str(dig(status, "state", "waiting", "reason", default=""))
    how = f"Signal:{ended['signal']}" if ended.get("signal") else f"ExitCode:{ended.get('exitCode', 0)}"
    return ended.get("reason") or how


def _status(pod: Obj) -> str:
    if is_terminating(pod) and dig(pod, "status", "reason") == "NodeLost":
        return "Unknown"
    if is_terminating(pod) and not is_finished(pod):
        return "Terminating"
    reason = dig(pod, "status", "reason") or phase_of(pod)
    if dig(condition_of(pod, "PodScheduled"), "reason") == "SchedulingGated":
        reason = "SchedulingGated"
    if (position := _pending_init(pod)) is not None:
        state = _state_reason(pod["status"]["initContainerStatuses"][position])
        progress = f"{position}/{len(list_at(pod, 'spec', 'initContainers'))}"
        reason = f"Init:{progress if state in ('', 'PodInitializing') else state}"
    return reason if _is_initializing(pod) else _container_reason(pod, reason)


def _container_reason(pod: Obj, otherwise: str) -> str:
    statuses = list_at(pod, "status", "containerStatuses")
    reason = next(filter(None, map(_state_reason, statuses)), otherwise)
    if reason == "Completed" and any(map(_is_serving, statuses)):
        return "Running" if is_ready(pod) else "NotReady"
    return reason


def _counted_statuses(pod: Obj) -> list[Obj]:
    if _is_initializing(pod):
        return list_at(pod, "status", "initContainerStatuses")
    return _sidecar_and_container_statuses(pod)


def restart_count(pod: Obj) -> int:
    """Init containers count only until the pod is initialized."""
    return sum(status.get("restartCount", 0) for status in _counted_statuses(pod))


def _restarts(pod: Obj, now: float) -> str:
    count, statuses = restart_count(pod), _counted_statuses(pod)
    last = max((dig(s, "lastState", "terminated", "finishedAt", default="") for s in statuses), default="")
    return f"{count} ({age(last, now)} ago)" if count and last else str(count)


def _readiness_gates(pod: Obj) -> str:
    gates = list_at(pod, "spec", "readinessGates")
    passed = sum(has_condition(pod, gate.get("conditionType")) for gate in gates)
    return f"{passed}/{len(gates)}" if gates else NONE


COLUMNS = [
    NAME,
    computed_column("Ready", _ready),
    computed_column("Status", _status),
    Column("Restarts", _restarts),
    AGE,
    field_column("IP", "status.podIP", NONE).wide(),
    field_column("Node", "spec.nodeName", NONE).wide(),
    field_column("Nominated Node", "status.nominatedNodeName", NONE).wide(),
    computed_column("Readiness Gates", _readiness_gates).wide(),
]
