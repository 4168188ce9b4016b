"""Derives a pod's phase and conditions from its containers, like upstream's generateAPIPodStatus."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from covey.api.objects import Obj, format_time, has_condition
from covey.api.pod_resources import RESIZE_CONDITIONS, status_fields
from covey.api.pods import all_containers, is_finished, is_sidecar, phase_of
from covey.api.well_known import ROUTER_IP
from covey.kubelet.pod.sysctls import FORBIDDEN


@dataclass(frozen=True, slots=True)
class RuntimePodStatus:
    """What a pod's worker knows about the pod, like upstream's kubecontainer.PodStatus."""

    ip: str
    #: A ContainerStatus by name, for every container and init container.
    containers: Mapping[str, Obj]
    has_sandbox: bool = True
    #: No container will start again: the pod was stopped, for its deletion or for `failure`.
    stopped: bool = False
    #: (reason, message) of what failed the pod as a whole.
    failure: tuple[str, str] | None = None
    #: PodResizePending and PodResizeInProgress, while they hold.
    resize_conditions: Mapping[str, Obj] = field(default_factory=dict)


def should_restart(policy: str, exit_code: int) -> bool:
    """Whether the restart policy restarts a container that exited with this code."""
    return policy == "Always" or (policy == "OnFailure" and exit_code != 0)


def exit_code_of(status: Obj) -> int | None:
    return status["state"].get("terminated", {}).get("exitCode")  # type: ignore[no-any-return]


def container_status(container: Obj, state: Obj, *, ready: bool = False) -> Obj:
    return {
        "name": container["name"],
        "state": state,
        "lastState": {},
        "ready": ready,
        "restartCount": 0,
        "image": container.get("image", ""),
        "imageID": "",
        "started": ready and "running" in state,
    }


def generate_pod_status(pod: Obj, runtime_status: RuntimePodStatus, now: float) -> Obj:
    """Returns the pod's status with the fields that the kubelet owns brought up to date."""
    spec, stamp = pod["spec"], format_time(now)
    status = {"startTime": stamp, **pod.get("status", {})}
    status |= {"hostIP": ROUTER_IP, "hostIPs": [{"ip": ROUTER_IP}]}
    status["containerStatuses"] = [runtime_status.containers[c["name"]] for c in spec["containers"]]
    if spec.get("initContainers"):
        status["initContainerStatuses"] = [
            runtime_status.containers[c["name"]] for c in spec["initContainers"]
        ]
    names = (container["name"] for container in spec.get("ephemeralContainers", ()))
    if ephemeral := [runtime_status.containers[name] for name in names if name in runtime_status.containers]:
        status["ephemeralContainerStatuses"] = ephemeral
    if runtime_status.ip:
        status |= {"podIP": runtime_status.ip, "podIPs": [{"ip": runtime_status.ip}]}
    if runtime_status.failure:
        status["reason"], status["message"] = runtime_status.failure
    if status.get("reason") == FORBIDDEN:  # a pod that the kubelet rejects has no containers
        status = {field: value for field, value in status.items() if not field.endswith("ontainerStatuses")}
    if generation := pod["metadata"].get("generation"):
        status["observedGeneration"] = generation
    status["phase"] = phase = phase_of(pod) if is_finished(pod) else _get_phase(spec, runtime_status)
    resizing = runtime_status.resize_conditions
    kept = [
        c for c in status.get("conditions", ()) if c["type"] in resizing or c["type"] not in RESIZE_CONDITIONS
    ]
    status["conditions"] = _merge_conditions(
        kept, {**resizing, **_conditions(pod, runtime_status, phase)}, stamp
    )
    return status


def _has_run(status: Obj) -> bool:
    return "waiting" not in status["state"] or bool(status.get("lastState"))


def _get_phase(spec: Obj, runtime_status: RuntimePodStatus) -> str:
    if runtime_status.failure:
        return "Failed"
    policy = "Never" if runtime_status.stopped else spec.get("restartPolicy", "Always")
    app_statuses = [runtime_status.containers[c["name"]] for c in spec["containers"]]
    codes = [exit_code_of(status) for status in app_statuses]
    if runtime_status.stopped or all(code is not None and not should_restart(policy, code) for code in codes):
        if any("running" in status["state"] for status in runtime_status.containers.values()):
            return "Running"  # sidecars are still stopping
        return "Succeeded" if all(code == 0 for code in codes) else "Failed"
    return "Running" if all(map(_has_run, app_statuses)) else "Pending"


def _conditions(pod: Obj, runtime_status: RuntimePodStatus, phase: str) -> dict[str, Obj]:
    spec, statuses = pod["spec"], runtime_status.containers
    inits = spec.get("initContainers", ())
    incomplete = [
        c["name"]
        for c in inits
        if not (
            statuses[c["name"]].get("started") if is_sidecar(c) else exit_code_of(statuses[c["name"]]) == 0
        )
    ]
    if any(_has_run(statuses[c["name"]]) for c in spec["containers"]):
        incomplete = []
    serving = [*filter(is_sidecar, inits), *spec["containers"]]
    unready = [c["name"] for c in serving if not statuses[c["name"]]["ready"]]
    initialized = _true_unless(incomplete, "ContainersNotInitialized", "containers with incomplete status")
    ready = containers_ready = _true_unless(unready, "ContainersNotReady", "containers with unready status")
    if phase == "Succeeded":
        initialized = {"status": "True", "reason": "PodCompleted"}
        ready = containers_ready = {"status": "False", "reason": "PodCompleted"}
    elif phase == "Failed":
        ready = containers_ready = {"status": "False", "reason": "PodFailed"}
    elif not unready:
        gates = [gate["conditionType"] for gate in spec.get("readinessGates", ())]
        closed = [gate for gate in gates if not has_condition(pod, gate)]
        ready = _true_unless(closed, "ReadinessGatesNotReady", "readiness gates whose condition is not True")
    return {
        "PodReadyToStartContainers": {"status": str(runtime_status.has_sandbox)},
        "Initialized": initialized,
        "Ready": ready,
        "ContainersReady": containers_ready,
        "PodScheduled": {"status": "True"},
    }


def _true_unless(names: Sequence[str], reason: str, what: str) -> Obj:
    """Returns a condition that is true if `names` is empty, and otherwise false and lists them."""
    if not names:
        return {"status": "True"}
    return {"status": "False", "reason": reason, "message": f"{what}: [{' '.join(names)}]"}


def _merge_conditions(before: Sequence[Obj], kubelet_conditions: dict[str, Obj], stamp: str) -> list[Obj]:
    """Keeps other writers' conditions and appends the kubelet's.

    A condition's lastTransitionTime changes only when its status does.
    """
    since = {(c["type"], c["status"]): c.get("lastTransitionTime") for c in before}
    return [c for c in before if c["type"] not in kubelet_conditions] + [
        {"type": kind, **value, "lastTransitionTime": since.get((kind, value["status"])) or stamp}
        for kind, value in kubelet_conditions.items()
    ]


def simulated_status(pod: Obj, ip: str, *, node_up: bool, now: float) -> Obj:
    """Returns the status of a pod whose init containers have succeeded and whose others are running."""
    since = pod.get("status", {}).get("startTime") or format_time(now)
    running = {"running": {"startedAt": since}}
    done = {"terminated": {"exitCode": 0, "reason": "Completed", "startedAt": since, "finishedAt": since}}
    statuses = {
        c["name"]: container_status(c, running, ready=node_up)
        | status_fields(c.get("resources"), c.get("resources"))
        for c in all_containers(pod)
    }
    for container in pod["spec"].get("initContainers", ()):
        if not is_sidecar(container):
            statuses[container["name"]] = container_status(container, done, ready=True)
    return generate_pod_status(pod, RuntimePodStatus(ip, statuses), now)
