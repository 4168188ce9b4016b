"""The Pod Security Standards, as checks of a pod or a pod template."""

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, NamedTuple

from covey.api.objects import Obj, dig


class Violation(NamedTuple):
    reason: str
    detail: str


_BASELINE_CAPABILITIES = frozenset(
    [
        "AUDIT_WRITE",
        "CHOWN",
        "DAC_OVERRIDE",
        "FOWNER",
        "FSETID",
        "KILL",
        "MKNOD",
        "NET_BIND_SERVICE",
        "SETFCAP",
        "SETGID",
        "SETPCAP",
        "SETUID",
        "SYS_CHROOT",
    ]
)
#: Each with the minor version that allowed it.
_SYSCTLS = {"kernel.shm_rmid_forced": 0} | {
    f"net.ipv4.{name}": since
    for since, names in {
        0: "ip_local_port_range tcp_syncookies ping_group_range ip_unprivileged_port_start",
        27: "ip_local_reserved_ports",
        29: "tcp_keepalive_time tcp_fin_timeout tcp_keepalive_intvl tcp_keepalive_probes",
        32: "tcp_rmem tcp_wmem",
    }.items()
    for name in names.split()
}
_SELINUX_TYPES = {
    "": 0,
    "container_t": 0,
    "container_init_t": 0,
    "container_kvm_t": 0,
    "container_engine_t": 31,
}
_RESTRICTED_VOLUMES = frozenset(
    [
        "name",
        "configMap",
        "csi",
        "downwardAPI",
        "emptyDir",
        "ephemeral",
        "image",
        "persistentVolumeClaim",
        "projected",
        "secret",
    ]
)
_CONFINED = ("RuntimeDefault", "Localhost")
_APP_ARMOR = "container.apparmor.security.beta.kubernetes.io/"


def _quoted(values: Iterable[Any]) -> str:
    return ", ".join(f'"{value}"' for value in values)


def plural(noun: str, count: int) -> str:
    return f"{noun}s" if count > 1 else noun


def _counted(noun: str, values: Iterable[Any]) -> str:
    listed = list(values)
    return f"{plural(noun, len(listed))} {_quoted(listed)}"


def _subject_uses(noun: str, names: Collection[str]) -> str:
    return f"{_counted(noun, names)} {'uses' if len(names) == 1 else 'use'}"


class _Pod:
    def __init__(self, pod: Obj, minor: int) -> None:
        self.minor, self.spec = minor, pod.get("spec", {})
        self.annotations = dig(pod, "metadata", "annotations", default={})
        lists = ("initContainers", "containers", "ephemeralContainers")
        self.containers = [each for name in lists for each in self.spec.get(name, ())]
        self.is_windows = minor >= 25 and dig(self.spec, "os", "name") == "windows"

    def security_context(self, *path: str) -> Any:
        return dig(self.spec, "securityContext", *path)

    def bad_values(self, is_bad: Callable[[Any], Any], *path: str) -> dict[str, Any]:
        """By container, its bad value of one field of the security context."""
        values = {each["name"]: dig(each, "securityContext", *path) for each in self.containers}
        return {name: value for name, value in values.items() if is_bad(value)}

    def setters(self, is_bad: Callable[[Any], Any], *path: str) -> tuple[str, list[Any]]:
        """Who sets a bad value, as in `pod and container "a"`, and the values."""
        who, values = [], []
        if is_bad(value := self.security_context(*path)):
            who.append("pod")
            values.append(value)
        if bad := self.bad_values(is_bad, *path):
            who.append(_counted("container", bad))
            values += bad.values()
        return " and ".join(who), values


_Found = Iterator[Violation]


def _is_unconfined(kind: str | None) -> bool:
    return kind is not None and kind not in _CONFINED


def _app_armor(pod: _Pod) -> _Found:
    who, kinds = pod.setters(_is_unconfined, "appArmorProfile", "type")
    annotated = sorted(
        f'{key}="{value}"'
        for key, value in pod.annotations.items()
        if key.startswith(_APP_ARMOR)
        and value not in ("", "runtime/default")
        and not value.startswith("localhost/")
    )
    if values := [*sorted(set(kinds)), *annotated]:
        annotations = plural("annotation", len(annotated)) if annotated else ""
        setters = " and ".join(filter(None, (who, annotations)))
        reason = plural("forbidden AppArmor profile", len(values))
        yield Violation(reason, f"{setters} must not set AppArmor profile type to {_quoted(values)}")


def _added(pod: _Pod, allowed: Iterable[str]) -> str:
    bad = pod.bad_values(lambda added: set(added or ()).difference(allowed), "capabilities", "add")
    names = sorted(set().union(*bad.values()).difference(allowed))
    return (
        f"{_counted('container', bad)} must not include {_quoted(names)} in securityContext.capabilities.add"
        if bad
        else ""
    )


def _default_capabilities(pod: _Pod) -> _Found:
    if detail := _added(pod, _BASELINE_CAPABILITIES):
        yield Violation("non-default capabilities", detail)


def _host_namespaces(pod: _Pod) -> _Found:
    if shared := [f"{name}=true" for name in ("hostNetwork", "hostPID", "hostIPC") if pod.spec.get(name)]:
        yield Violation("host namespaces", ", ".join(shared))


def _host_paths(pod: _Pod) -> _Found:
    if names := [each["name"] for each in pod.spec.get("volumes", ()) if "hostPath" in each]:
        yield Violation("hostPath volumes", _counted("volume", names))


def _uses(pod: _Pod, values_of: Callable[[Obj], Iterable[Any]]) -> tuple[str, list[str]]:
    used = {each["name"]: found for each in pod.containers if (found := list(filter(None, values_of(each))))}
    values = sorted({str(value) for found in used.values() for value in found})
    return _subject_uses("container", used), values


def _host_ports(pod: _Pod) -> _Found:
    who, ports = _uses(pod, lambda container: (each.get("hostPort") for each in container.get("ports", ())))
    if ports:
        yield Violation("hostPort", f"{who} {plural('hostPort', len(ports))} {', '.join(ports)}")


def _probe_hosts(pod: _Pod) -> _Found:
    def hosts(container: Obj) -> Iterator[Any]:
        probes = (container.get(f"{kind}Probe") for kind in ("liveness", "readiness", "startup"))
        for handler in (*probes, *container.get("lifecycle", {}).values()):
            yield from (dig(handler, action, "host") for action in ("httpGet", "tcpSocket"))

    who, found = _uses(pod, hosts)
    if found and pod.minor >= 34:
        yield Violation("probe or lifecycle host", f"{who} {_counted('probe or lifecycle host', found)}")


def _privileged(pod: _Pod) -> _Found:
    if bad := pod.bad_values(bool, "privileged"):
        yield Violation(
            "privileged", f"{_counted('container', bad)} must not set securityContext.privileged=true"
        )


def _proc_mount(pod: _Pod) -> _Found:
    if bad := pod.bad_values(lambda value: value not in (None, "Default"), "procMount"):
        values = _quoted(sorted(set(bad.values())))
        yield Violation(
            "procMount", f"{_counted('container', bad)} must not set securityContext.procMount to {values}"
        )


def _selinux(pod: _Pod) -> _Found:
    def has_bad_type(options: Obj) -> bool:
        return _SELINUX_TYPES.get(options.get("type", ""), pod.minor + 1) > pod.minor

    who, bad = pod.setters(
        lambda o: o and (has_bad_type(o) or o.get("user") or o.get("role")), "seLinuxOptions"
    )
    if bad:
        types = sorted({options["type"] for options in bad if has_bad_type(options)})
        parts = [_counted("type", types)] if types else []
        parts += (f"{field} may not be set" for field in ("user", "role") if any(o.get(field) for o in bad))
        yield Violation(
            "seLinuxOptions", f"{who} set forbidden securityContext.seLinuxOptions: {'; '.join(parts)}"
        )


def _unconfined_seccomp(pod: _Pod) -> _Found:
    who, kinds = pod.setters(_is_unconfined, "seccompProfile", "type")
    if kinds and pod.minor >= 19:
        yield Violation(
            "seccompProfile",
            f"{who} must not set securityContext.seccompProfile.type to {_quoted(sorted(set(kinds)))}",
        )


def _sysctls(pod: _Pod) -> _Found:
    names = (each["name"] for each in pod.security_context("sysctls") or ())
    if bad := [name for name in names if _SYSCTLS.get(name, pod.minor + 1) > pod.minor]:
        yield Violation("forbidden sysctls", ", ".join(bad))


def _host_process(pod: _Pod) -> _Found:
    if who := pod.setters(bool, "windowsOptions", "hostProcess")[0]:
        yield Violation("hostProcess", f"{who} must not set securityContext.windowsOptions.hostProcess=true")


def _privilege_escalation(pod: _Pod) -> _Found:
    bad = pod.bad_values(lambda value: value is not False, "allowPrivilegeEscalation")
    if bad and pod.minor >= 8 and not pod.is_windows:
        detail = f"{_counted('container', bad)} must set securityContext.allowPrivilegeEscalation=false"
        yield Violation("allowPrivilegeEscalation != false", detail)


def _no_capabilities(pod: _Pod) -> _Found:
    keeping = pod.bad_values(lambda dropped: "ALL" not in (dropped or ()), "capabilities", "drop")
    must_drop = f'{_counted("container", keeping)} must set securityContext.capabilities.drop=["ALL"]'
    details = list(filter(None, (must_drop if keeping else "", _added(pod, ["NET_BIND_SERVICE"]))))
    if details and pod.minor >= 22 and not pod.is_windows:
        yield Violation("unrestricted capabilities", "; ".join(details))


def _volume_types(pod: _Pod) -> _Found:
    bad = {
        v["name"]: min(kinds)
        for v in pod.spec.get("volumes", ())
        if (kinds := v.keys() - _RESTRICTED_VOLUMES)
    }
    if bad:
        kinds_used = _counted("restricted volume type", sorted(set(bad.values())))
        yield Violation("restricted volume types", f"{_subject_uses('volume', bad)} {kinds_used}")


def _non_root(pod: _Pod) -> _Found:
    reason, unset = "runAsNonRoot != true", pod.bad_values(lambda value: value is None, "runAsNonRoot")
    if who := pod.setters(lambda value: value is False, "runAsNonRoot")[0]:
        yield Violation(reason, f"{who} must not set securityContext.runAsNonRoot=false")
    elif unset and not pod.security_context("runAsNonRoot"):
        yield Violation(
            reason, f"pod or {_counted('container', unset)} must set securityContext.runAsNonRoot=true"
        )


def _user_zero(pod: _Pod) -> _Found:
    if (who := pod.setters(lambda value: value == 0, "runAsUser")[0]) and pod.minor >= 23:
        yield Violation("runAsUser=0", f"{who} must not set runAsUser=0")


def _confined_seccomp(pod: _Pod) -> _Found:
    if pod.is_windows or pod.minor < 19:
        return
    yield from (explicit := list(_unconfined_seccomp(pod)))
    unset = pod.bad_values(lambda value: value is None, "seccompProfile")
    if unset and not explicit and not pod.security_context("seccompProfile"):
        wanted = 'securityContext.seccompProfile.type to "RuntimeDefault" or "Localhost"'
        yield Violation("seccompProfile", f"pod or {_counted('container', unset)} must set {wanted}")


#: Both in the order of upstream's messages.
_BASELINE = (
    _app_armor,
    _default_capabilities,
    _host_namespaces,
    _host_paths,
    _host_ports,
    _probe_hosts,
    _privileged,
    _proc_mount,
    _selinux,
    _unconfined_seccomp,
    _sysctls,
    _host_process,
)
_RESTRICTED = (
    _privilege_escalation,
    _no_capabilities,
    _volume_types,
    _non_root,
    _user_zero,
    _confined_seccomp,
)


def violations(pod: Obj, level: str, minor: int) -> list[Violation]:
    """`minor` is the version of the standards, as in v1.MINOR."""
    checked = _Pod(pod, minor)
    return [violation for check in _checks_for(level, minor) for violation in check(checked)]


def _checks_for(level: str, minor: int) -> Iterable[Callable[[_Pod], _Found]]:
    if level == "restricted":
        superseded = (_host_paths, _unconfined_seccomp, _default_capabilities if minor >= 22 else None)
        return [*(check for check in _BASELINE if check not in superseded), *_RESTRICTED]
    return _BASELINE if level == "baseline" else ()
