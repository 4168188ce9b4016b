"""The transitions of a ContainerStatus, and the delays of CrashLoopBackOff."""

from covey.api.objects import Obj, format_time
from covey.kubelet.pod.status import container_status, exit_code_of, should_restart

_BACK_OFF_RESET_SECONDS = 600


def waiting(status: Obj, reason: str, message: str = "") -> Obj:
    """Sets the state to waiting. A terminated state moves to `lastState`."""
    last = status["state"] if "terminated" in status["state"] else status["lastState"]
    state = {"reason": reason, "message": message} if message else {"reason": reason}
    return {**status, "state": {"waiting": state}, "lastState": last, "ready": False, "started": False}


def next_restart_count(status: Obj) -> int:
    """Returns the restartCount that a waiting container will have when it next starts."""
    return int(status["restartCount"]) + bool(status["lastState"])


def running(status: Obj, container_id: str, image: str, image_id: str, now: float) -> Obj:
    state = {"running": {"startedAt": format_time(now)}}
    identity = {"containerID": container_id, "image": image, "imageID": image_id}
    return {**status, **identity, "state": state, "restartCount": next_restart_count(status)}


def terminated(status: Obj, exit_code: int, now: float, *, reason: str = "", message: str = "") -> Obj:
    state = {
        "exitCode": exit_code,
        "reason": reason or ("Error" if exit_code else "Completed"),
        **({"message": message} if message else {}),
        "startedAt": status["state"]["running"].get("startedAt") or format_time(now),
        "finishedAt": format_time(now),
        **({"containerID": status["containerID"]} if "containerID" in status else {}),
    }
    return {**status, "state": {"terminated": state}, "ready": False, "started": False}


def restart_cancelled(status: Obj) -> Obj:
    """Restores the last terminated state of a container that was waiting to restart and now never will."""
    if "waiting" in status["state"] and status["lastState"]:
        return {**status, "state": status["lastState"], "lastState": {}}
    return status


def resumed(container: Obj, before: Obj | None, policy: str, reason: str, now: float, *, rerun: bool) -> Obj:
    """Returns a container's status when the kubelet first sees it, given the stored status `before`.

    A container that was running when covey stopped counts as terminated. With `rerun`, one that succeeded
    runs again, as an init container does in a new pod sandbox.
    """
    status = {**container_status(container, {"waiting": {"reason": reason}}), **(before or {})}
    if "running" in status["state"]:
        status = terminated(status, 255, now, reason="Unknown", message="covey stopped while it was running")
    code = exit_code_of(status)
    if code is None or should_restart(policy, code) or (rerun and code == 0):
        return waiting(status, reason)
    return status


def crash_count_after(crashes: int, ran_for: float) -> int:
    """Counts one more exit. As upstream, a container that ran for ten minutes starts the count again."""
    return 1 if ran_for >= _BACK_OFF_RESET_SECONDS else crashes + 1


def back_off_seconds(crashes: int) -> int:
    """Returns the delay before a restart: none the first time, then 10 s doubling up to 5 minutes."""
    return min(300, 10 << min(crashes - 2, 5)) if crashes > 1 else 0


def restart_count_for_logs(status: Obj, *, previous: bool) -> int | None:
    """Returns the restartCount of the instance whose output `kubectl logs` shows, if there is one."""
    count: int = status.get("restartCount", 0)
    if "waiting" in status["state"]:
        return count if status.get("lastState") else None
    if previous:
        return count - 1 if count else None
    return count
