"""Why a container is not ready."""

import re
from collections.abc import Sequence

from covey.api.objects import Obj, dig
from covey.plan.why.reason import LogOf, Reason, addressed

_IMAGE = (
    "check the name and the registry's credentials, load it with `covey image load`, or map it with --image"
)
_ADVICE = {
    "ErrImagePull": _IMAGE,
    "ImagePullBackOff": _IMAGE,
    "ErrImageNeverPull": "load it with `covey image load`, or change imagePullPolicy",
    "InvalidImageName": "correct the container's image",
}
_MISSING = re.compile(r'(configmap|secret|persistentvolumeclaim|serviceaccount)s? "([^"]+)" not found', re.I)
_SIGNALS = {137: " (SIGKILL)", 139: " (SIGSEGV)", 143: " (SIGTERM)"}
_PROBES = ("startupProbe", "readinessProbe")


def explain_container(pod: Obj, container: Obj, status: Obj, warnings: Sequence[Obj]) -> Reason | None:
    """None if the container is as it should be, or only awaits its turn."""
    state, name = status["state"], container["name"]
    if status["ready"] or dig(state, "terminated", "exitCode") == 0:
        return None
    if "running" in state:
        return _running(pod, container, status, warnings)
    waiting = state.get("waiting", {})
    if "terminated" in state or waiting.get("reason") == "CrashLoopBackOff":
        return _exited(pod, status, warnings)
    if waiting.get("reason") == "PodInitializing" and not waiting.get("message"):
        return None
    cause = waiting.get("message") or _last(warnings, "FailedMount", "FailedCreatePodSandBox", "Failed")
    if waiting.get("reason") == "ImagePullBackOff":  # its own message does not say what went wrong
        cause = _last(warnings, "Failed", containing="pull") or cause
    text = (
        f"container {name} has not started ({waiting.get('reason', 'waiting')}){': ' if cause else ''}{cause}"
    )
    return Reason(text, _advice(waiting.get("reason", ""), cause))


def _advice(reason: str, message: str) -> str:
    if missing := _MISSING.search(message):
        return f"create the {missing[1].lower()} {missing[2]}, or correct the name"
    return _ADVICE.get(reason, "correct the pod's template" if reason.endswith("Error") else "")


def _last(warnings: Sequence[Obj], *reasons: str, containing: str = "", container: str = "") -> str:
    for event in warnings:
        about = dig(event, "involvedObject", "fieldPath", default=f"{{{container}}}")
        relevant = not container or about.endswith(f"{{{container}}}")
        if relevant and event.get("reason") in reasons and containing in event.get("message", "").lower():
            return str(event.get("message", ""))
    return ""


def _running(pod: Obj, container: Obj, status: Obj, warnings: Sequence[Obj]) -> Reason:
    name = container["name"]
    field = _PROBES[bool(status.get("started"))]
    if status["restartCount"] and dig(status, "lastState", "terminated"):
        earlier: tuple[Reason, ...] = (_exited(pod, status, warnings),)
    else:
        earlier = ()
    if field not in container:
        doing = "has not finished" if container in pod["spec"].get("initContainers", ()) else "is starting"
        return Reason(f"container {name} {doing}", causes=earlier, log=LogOf(pod, name))
    probe, kind = container[field], field.removesuffix("Probe")
    failure = _last(warnings, "Unhealthy", containing=f"{kind} probe", container=name)
    if not failure:
        delay = probe.get("initialDelaySeconds", 0)
        text = f"container {name} runs, and its {kind} probe has not passed yet"
        return Reason(text, f"it starts after {delay} s; --fast-probes caps that" if delay else "", earlier)
    advice = (
        f"make the probe ({_describe(probe)}) pass, or correct it; try it with `covey exec {addressed(pod)}`"
    )
    text = f"container {name} runs, but fails its {kind} probe"
    return Reason(text, advice, (Reason(failure), *earlier), None if earlier else LogOf(pod, name))


def _exited(pod: Obj, status: Obj, warnings: Sequence[Obj]) -> Reason:
    name, restarts = status["name"], status["restartCount"]
    end = dig(status, "state", "terminated") or dig(status, "lastState", "terminated", default={})
    code = end.get("exitCode")
    if end.get("reason") == "StartError":
        return Reason(f"container {name} cannot be started: {end.get('message', '')}", "correct its command")
    how_often = f", and has restarted {restarts} time{'s' * (restarts > 1)}" if restarts else ""
    previous = "running" in status["state"]
    advice = f"read its whole log with `covey logs {addressed(pod)} -c {name}{' --previous' * previous}`"
    if code == 0:
        advice = "under restartPolicy Always a container must keep running; a Job suits work that ends"
    killers = (
        _last(warnings, "Unhealthy", containing=f"{k} probe", container=name) for k in ("liveness", "startup")
    )
    causes = [Reason(killer) for killer in killers if killer]
    text = f"container {name} exited with code {code}{_SIGNALS.get(code, '')}{how_often}"
    return Reason(text, advice, causes, LogOf(pod, name, previous))


def _describe(probe: Obj) -> str:
    if "exec" in probe:
        return " ".join(dig(probe, "exec", "command", default=()))[:80].partition("\n")[0]
    if "httpGet" in probe:
        return f"GET :{probe['httpGet']['port']}{probe['httpGet'].get('path', '/')}"
    return f"port {dig(probe, 'tcpSocket', 'port') or dig(probe, 'grpc', 'port')}"
