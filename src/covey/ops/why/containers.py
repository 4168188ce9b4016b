"""Explains why a container is not ready."""

import re
import shlex
from collections.abc import Sequence

from covey.api.objects import Obj, dig
from covey.api.pods import all_containers
from covey.api.well_known import GPU
from covey.ops.why.reason import LogSource, Reason, name_arguments

_IMAGE_PULL_ADVICE = (
    "check the name and the registry's credentials, load it with `covey image load`, or map it with --image"
)
_ADVICE = {
    "ErrImagePull": _IMAGE_PULL_ADVICE,
    "ImagePullBackOff": _IMAGE_PULL_ADVICE,
    "ErrImageNeverPull": "load it with `covey image load`, or change imagePullPolicy",
    "InvalidImageName": "correct the container's image",
}
_MISSING = re.compile(r'(configmap|secret|persistentvolumeclaim|serviceaccount)s? "([^"]+)" not found', re.I)
_IF_IT_WAS_LOST = {
    "secret": "; if it was lost, restore it, since stored data may need the old keys",
    "persistentvolumeclaim": "; a new claim starts empty",
}
_HOST_CHANGE_ADVICE = (
    "if it ran before, run `covey down --grace pod`, and then `covey up` from that folder, with that PATH"
)
_SIGNALS = {137: " (SIGKILL)", 139: " (SIGSEGV)", 143: " (SIGTERM)"}
_PROBES = ("startupProbe", "readinessProbe")


def explain_container(pod: Obj, container: Obj, status: Obj, warnings: Sequence[Obj]) -> Reason | None:
    """Return None if the container is ready, has completed, or only waits for init containers."""
    state, name = status["state"], container["name"]
    if status["ready"] or dig(state, "terminated", "exitCode") == 0:
        return None
    warnings = [event for event in warnings if _is_about_container(event, name)]
    if "running" in state:
        return _explain_running(pod, container, status, warnings)
    waiting = state.get("waiting", {})
    if "terminated" in state or waiting.get("reason") == "CrashLoopBackOff":
        return _explain_exited(pod, status, warnings)
    if waiting.get("reason") == "PodInitializing" and not waiting.get("message"):
        return None
    cause = waiting.get("message") or _latest_message(
        warnings, "FailedMount", "FailedCreatePodSandBox", "Failed"
    )
    if waiting.get("reason") == "ImagePullBackOff":
        cause = cause.partition("ErrImagePull: ")[2] or cause
    text = (
        f"container {name} has not started ({waiting.get('reason', 'waiting')}){': ' if cause else ''}{cause}"
    )
    return Reason(text, _advice(waiting.get("reason", ""), cause))


def missing_object_advice(message: str) -> str:
    """Return advice if the message is about a missing object or key, and "" otherwise."""
    if missing := _MISSING.search(message):
        kind = missing[1].lower()
        return f"create the {kind} {missing[2]}, or correct the name{_IF_IT_WAS_LOST.get(kind, '')}"
    return "add that key, or correct its name" if "couldn't find key" in message else ""


def out_of_memory(pod: Obj, name: str) -> Reason:
    container = next((each for each in all_containers(pod) if each["name"] == name), {})
    for whose, holder in (("its", container), ("its pod's", pod["spec"])):
        if limit := dig(holder, "resources", "limits", "memory"):
            text = f"it was killed for passing {whose} memory limit of {limit}"
            return Reason(text, "raise resources.limits.memory, or make it use less")
    return Reason("it was killed because the host ran out of memory", "free some, or make it use less")


def _advice(reason: str, message: str) -> str:
    if advice := missing_object_advice(message):
        return advice
    if f"{GPU}: the host has" in message:
        return "it starts when enough GPUs are free: end a pod that has some and can be spared"
    if "no --image rule matches" in message:
        return "if a rule was meant for it, add one that matches with `covey apply --image`"
    if "`covey image load`" in message or "--entrypoint" in message:  # the message already gives advice
        return ""
    return _ADVICE.get(reason, "correct the pod's template" if reason.endswith("Error") else "")


def _is_about_container(event: Obj, container: str) -> bool:
    path = dig(event, "involvedObject", "fieldPath")
    return not path or path.endswith(f"{{{container}}}")


def _latest_message(warnings: Sequence[Obj], *reasons: str, containing: str = "") -> str:
    for event in warnings:
        if event.get("reason") in reasons and containing in event.get("message", "").lower():
            return str(event.get("message", ""))
    return ""


def _explain_running(pod: Obj, container: Obj, status: Obj, warnings: Sequence[Obj]) -> Reason:
    name = container["name"]
    field = _PROBES[bool(status.get("started"))]
    if status["restartCount"] and dig(status, "lastState", "terminated"):
        earlier: tuple[Reason, ...] = (_explain_exited(pod, status, warnings),)
    else:
        earlier = ()
    if field not in container:
        if dig(container, "lifecycle", "postStart") and not status.get("started"):
            text = f"container {name} waits for its postStart hook to end"
            return Reason(text, causes=earlier, log=LogSource(pod, name))
        doing = "has not finished" if container in pod["spec"].get("initContainers", ()) else "is starting"
        return Reason(f"container {name} {doing}", causes=earlier, log=LogSource(pod, name))
    probe, kind = container[field], field.removesuffix("Probe")
    failure = _latest_message(warnings, "Unhealthy", containing=f"{kind} probe")
    if not failure:
        delay = probe.get("initialDelaySeconds", 0)
        text = f"container {name} runs, and its {kind} probe has not passed yet"
        advice = f"it starts after {delay} s; --fast-probes caps that" if delay else ""
        return Reason(text, advice, earlier, None if earlier else LogSource(pod, name))
    advice = f"make the probe ({_describe_probe(probe)}) pass, or correct it"
    if "connection refused" in failure and "exec" not in probe:
        advice += "; the server must listen on the pod's address or 0.0.0.0, not on loopback alone"
    text = f"container {name} runs, but fails its {kind} probe"
    return Reason(text, advice, (Reason(failure), *earlier), None if earlier else LogSource(pod, name))


def _explain_exited(pod: Obj, status: Obj, warnings: Sequence[Obj]) -> Reason:
    name, restarts = status["name"], status["restartCount"]
    terminated = dig(status, "state", "terminated") or dig(status, "lastState", "terminated", default={})
    code = terminated.get("exitCode")
    change = _latest_message(warnings, "HostChanged")
    host_changes = [Reason(change, _HOST_CHANGE_ADVICE)] if change and code else []
    if terminated.get("reason") == "StartError":
        cause = terminated.get("message", "")
        advice = "fix the CDI specification's hook" if "executing hook" in cause else "correct its command"
        if host_changes or "--entrypoint" in cause:  # the command may well be right
            advice = ""
        return Reason(f"container {name} cannot be started: {cause}", advice, host_changes)
    how_often = f", and has restarted {restarts} time{'s' if restarts > 1 else ''}" if restarts else ""
    previous = "running" in status["state"]
    flag = " --previous" if previous else ""
    advice = f"read its whole log with `covey logs {name_arguments(pod)} -c {name}{flag}`"
    if code == 0:
        advice = "under restartPolicy Always a container must keep running; a Job suits work that ends"
    probes = (
        _latest_message(warnings, "Unhealthy", containing=f"{kind} probe") for kind in ("liveness", "startup")
    )
    causes = [
        Reason(message) for message in (_latest_message(warnings, "FailedPostStartHook"), *probes) if message
    ]
    if causes and code == 0:  # the kubelet stopped it, so the clean exit is not the problem
        advice = ""
    causes += host_changes
    if no_ids := _latest_message(warnings, "NoSubordinateIds"):
        causes.append(Reason(no_ids, "get them, or set runAsUser so that the image need not switch users"))
    how = _SIGNALS.get(code, "")
    if terminated.get("reason") == "OOMKilled":  # any failed probe is a symptom
        how, causes = " (OOMKilled)", [out_of_memory(pod, name)]
    text = f"container {name} exited with code {code}{how}{how_often}"
    return Reason(text, advice, causes, LogSource(pod, name, previous))


def _describe_probe(probe: Obj) -> str:
    if "exec" in probe:
        command = shlex.join(dig(probe, "exec", "command", default=()))
        shown = command[:80].partition("\n")[0]
        return shown if shown == command else f"{shown}..."
    if "httpGet" in probe:
        return f"GET :{probe['httpGet']['port']}{probe['httpGet'].get('path', '/')}"
    return f"port {dig(probe, 'tcpSocket', 'port') or dig(probe, 'grpc', 'port')}"
