"""Turns changes of API objects into timeline entries. `-o json` prints their fields, so only add to them.

Every entry has `time`, `type`, `kind`, `namespace`, `name` and `message`. The recorder adds the time
to all but a pod's.
"""

from collections.abc import Iterator
from typing import Any

from covey.api.objects import Obj, controller_of, dig, has_condition, is_terminating, labels_of, name_of
from covey.api.pods import container_statuses, is_finished, is_ready, is_sidecar, node_of, phase_of
from covey.api.well_known import LWS_NAME

_MAX_MESSAGE = 1000
#: One status update shows at most the start and the exit of two runs.
_MAX_STEPS = 4
#: The fields of a workload's spec whose change starts a rollout.
_ROLLED_FIELDS = ("template", "leaderWorkerTemplate", "networkConfig")


def entry(type: str, obj: Obj, message: str, **fields: Any) -> Obj:
    meta = obj["metadata"]
    return {
        "type": type,
        "kind": obj["kind"],
        "namespace": meta.get("namespace", ""),
        "name": meta["name"],
        "message": message[:_MAX_MESSAGE],
        **fields,
    }


def cluster_entry(type: str, message: str) -> Obj:
    return entry(type, {"kind": "Cluster", "metadata": {"name": ""}}, message)


def is_failed_exit(entry: Obj) -> bool:
    """A container that is stopped for its pod's deletion has not failed, whatever its exit code."""
    return bool(entry.get("exitCode")) and not entry.get("terminating")


def workload_of(pod: Obj) -> str:
    """The KIND/NAME that a user would look for the pod under, or "" if it has no controller."""
    if (owner := controller_of(pod)) is None:
        return ""
    labels = labels_of(pod)
    if LWS_NAME in labels:
        return f"leaderworkerset/{labels[LWS_NAME]}"
    if owner["kind"] == "ReplicaSet" and (suffix := labels.get("pod-template-hash")):
        return f"deployment/{owner['name'].removesuffix(f'-{suffix}')}"
    return f"{owner['kind'].lower()}/{owner['name']}"


def pod_entries(old: Obj | None, new: Obj | None, time: float) -> list[Obj]:
    changes = _pod_changes(old, new) if new else [{"type": "Deleted", "message": "deleted"}]
    if not changes or not (pod := new or old):
        return []
    meta, workload = pod["metadata"], workload_of(pod)
    namespace, name, uid = meta["namespace"], meta["name"], meta["uid"]
    common = {
        "time": time,
        "kind": "Pod",
        "namespace": namespace,
        "name": name,
        "uid": uid,
        "workload": workload,
    }
    return [common | change for change in changes]


def _pod_changes(old: Obj | None, new: Obj) -> list[Obj]:
    changes: list[Obj] = [] if old else [{"type": "Created", "message": "created"}]
    if (node := node_of(new)) and not (old and node_of(old)):
        changes.append({"type": "Scheduled", "message": f"scheduled on {node}", "node": node})
    if is_terminating(new) and not (old and is_terminating(old)):
        changes.append({"type": "Terminating", "message": "terminating"})
    if old is None or old.get("status") is new.get("status"):
        return changes
    if statuses := container_statuses(new):
        before = {status["name"]: _progress(status) for status in container_statuses(old)}
        for status in statuses:
            reached = _progress(status)
            for step in range(max(before.get(status["name"], 0), reached - _MAX_STEPS), reached):
                changes.append(_container_change(new, status, step))
    if (ready := is_ready(new)) != is_ready(old):
        changes.append(
            {"type": "Ready" if ready else "NotReady", "message": "ready" if ready else "not ready"}
        )
    if is_finished(new) and not is_finished(old) and not is_terminating(new):
        phase, reason = phase_of(new), dig(new, "status", "reason", default="")
        message = ": ".join(filter(None, (phase.lower(), reason, dig(new, "status", "message"))))
        changes.append({"type": phase, "message": message[:_MAX_MESSAGE], "reason": reason})
    return changes


def _progress(status: Obj) -> int:
    """Counts a container's starts and exits so far."""
    state, before = status.get("state") or {}, 2 * int(status.get("restartCount", 0))
    if "running" in state:
        return before + 1
    return before + 2 if "terminated" in state or status.get("lastState") else 0


def _container_change(pod: Obj, status: Obj, step: int) -> Obj:
    name, (run, is_exit) = status["name"], divmod(step, 2)
    change: Obj = {"type": "Exited" if is_exit else "Started", "container": name, "restartCount": run}
    for container in pod["spec"].get("initContainers", ()):
        if container["name"] == name and not is_sidecar(container):
            change["init"] = True
    if is_terminating(pod):
        change["terminating"] = True
    if not is_exit:
        return change | {"message": f"container {name} started{f' (restart {run})' if run else ''}"}
    latest = status.get("restartCount", 0)
    in_last_state = run == (latest if dig(status, "state", "waiting") is not None else latest - 1)
    ended = dig(status, "lastState" if in_last_state else "state", "terminated")
    if ended is None or not (in_last_state or run == latest):
        return change | {"message": f"container {name} exited"}
    code, reason = ended.get("exitCode", 0), ended.get("reason", "")
    text = f"container {name} exited with code {code}"
    if reason not in ("", "Error", "Completed"):
        text += f" ({': '.join(filter(None, (reason, ended.get('message'))))})"
    return change | {"message": text[:_MAX_MESSAGE], "exitCode": code, "reason": reason}


def workload_entries(old: Obj | None, new: Obj | None, *, rolling: bool) -> Iterator[Obj]:
    """`rolling` says whether a rollout of this workload has started and not finished."""
    if old is None or new is None:
        yield entry("Created", new, "created") if new else entry("Deleted", old or {}, "deleted")
        return
    if old["metadata"].get("generation") != new["metadata"].get("generation"):
        before, after = old["spec"], new["spec"]
        if before.get("replicas") != after.get("replicas"):
            yield entry("Scaled", new, f"scaled from {before.get('replicas')} to {after.get('replicas')}")
        if _rolled_fields(before) != _rolled_fields(after):
            yield entry("RolloutStarted", new, "rollout started")
    elif rolling and _is_rolled_out(new):
        yield entry("RolloutFinished", new, "rollout finished")


def _rolled_fields(spec: Obj) -> list[Any]:
    roles = [(role["name"], role["spec"]["leaderWorkerTemplate"]) for role in spec.get("roles", ())]
    return [*map(spec.get, _ROLLED_FIELDS), *roles]


def _is_rolled_out(workload: Obj) -> bool:
    status = workload.get("status") or {}
    if status.get("observedGeneration", 0) < workload["metadata"].get("generation", 0):
        return False
    if workload["kind"] == "DisaggregatedSet":
        return has_condition(workload, "Available")
    if workload["kind"] == "DaemonSet":
        wanted, counts = status.get("desiredNumberScheduled", 0), ("updatedNumberScheduled", "numberReady")
        return all(status.get(count, 0) == wanted for count in counts)
    wanted = workload["spec"].get("replicas", 1)
    return all(status.get(count, 0) == wanted for count in ("replicas", "updatedReplicas", "readyReplicas"))


def event_entry(event: Obj) -> Obj | None:
    """Warnings, and the one Normal Event that gives a cause which no other entry shows."""
    reason, about = event.get("reason", ""), event.get("involvedObject") or {}
    if event.get("type") != "Warning" and reason != "RecreateGroup":
        return None
    meta = {"namespace": about.get("namespace", ""), "name": about.get("name") or name_of(event)}
    obj = {"kind": about.get("kind", ""), "metadata": meta}
    return entry(
        "Event", obj, f"{reason}: {event.get('message', '')}", reason=reason, uid=about.get("uid", "")
    )
