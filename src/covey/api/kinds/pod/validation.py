"""Validates Pods and pod templates."""

import re

from covey.api.kinds.loader import Validation
from covey.api.kinds.pod.container_validation import (
    validate_container,
    validate_init_container,
    validate_security_context,
)
from covey.api.kinds.pod.scheduling_validation import validate_scheduling
from covey.api.kinds.pod.volume_validation import validate_volumes
from covey.api.objects import Obj, dig
from covey.api.validation.formats import ip_problem
from covey.api.validation.metadata import (
    key_problem,
    label_name_problem,
    subdomain_problem,
    validate_labels_and_annotations,
)
from covey.api.validation.report import Report, items_with_paths
from covey.api.validation.resize_policy import validate_resize_policy
from covey.api.validation.unsupported_fields import warn_about_annotations, warn_about_pod

_SEARCH_DOMAIN = re.compile(r"\.|_?[a-z0-9][-_a-z0-9]*(\._?[a-z0-9][-_a-z0-9]*)*\.?")
_IMMUTABLE_MESSAGE = (
    "pod updates may not change fields other than `spec.containers[*].image`,`spec.initContainers[*].image`,"
    "`spec.activeDeadlineSeconds`,`spec.tolerations` (only additions to existing tolerations),"
    "`spec.terminationGracePeriodSeconds` (allow it to be set to 1 if it was previously negative)"
)


def validate_pod(pod: Obj, old: Obj | None, report: Report) -> None:
    spec = pod["spec"]
    if old is not None and spec == old["spec"]:
        return
    _validate_spec(spec, "spec", frozenset(), report)
    if "nodeName" in spec and "schedulingGates" in spec:
        report.forbidden("spec.nodeName", "cannot be set until all schedulingGates have been cleared")
    if old is not None:
        _validate_update(spec, old["spec"], report)
    elif "ephemeralContainers" in spec:
        report.forbidden("spec.ephemeralContainers", "cannot be set on create")


def validate_pod_template(
    template: Obj,
    path: str,
    report: Report,
    *,
    claims: frozenset[str] = frozenset(),
    restart_policies: tuple[str, ...] = ("Always",),
) -> None:
    """Validates a pod template. `claims` names the volumes that its controller adds."""
    spec, spec_path = template["spec"], f"{path}.spec"
    validate_labels_and_annotations(template["metadata"], f"{path}.metadata", report)
    warn_about_annotations(template["metadata"], f"{path}.metadata", "Pod", report)
    _validate_spec(spec, spec_path, claims, report, restart_policies)
    if "ephemeralContainers" in spec:
        report.forbidden(
            f"{spec_path}.ephemeralContainers", "ephemeral containers not allowed in pod template"
        )
    if "activeDeadlineSeconds" in spec and restart_policies == ("Always",):
        detail = "activeDeadlineSeconds is not supported in the template of pods that always restart"
        report.forbidden(f"{spec_path}.activeDeadlineSeconds", detail)


def _validate_spec(
    spec: Obj,
    path: str,
    claims: frozenset[str],
    report: Report,
    restart_policies: tuple[str, ...] = ("Always", "OnFailure", "Never"),
) -> None:
    _validate_containers(spec, path, validate_volumes(spec, path, claims, report), report)
    report.check_enum(spec, "restartPolicy", path, restart_policies)
    report.check_enum(spec, "preemptionPolicy", path, ("Never", "PreemptLowerPriority"))
    report.check_range(spec, "activeDeadlineSeconds", path, 1, 2**31 - 1)
    for field in ("hostname", "subdomain"):
        report.check_optional(spec, field, path, label_name_problem)
    for field in ("serviceAccountName", "nodeName", "priorityClassName", "runtimeClassName"):
        report.check_optional(spec, field, path, subdomain_problem)
    for gate, gate_path in items_with_paths(spec, "readinessGates", path):
        report.check_syntax(f"{gate_path}.conditionType", gate["conditionType"], key_problem)
    if spec["securityContext"]:
        validate_security_context(spec["securityContext"], f"{path}.securityContext", report)
    report.check_enum(spec.get("os", {}), "name", f"{path}.os", ("linux", "windows"))
    if spec.get("shareProcessNamespace") and "hostPID" in spec:
        report.invalid(
            f"{path}.shareProcessNamespace", True, "ShareProcessNamespace and HostPID cannot both be enabled"
        )
    _validate_host_aliases_and_dns(spec, path, report)
    validate_scheduling(spec, path, report)
    warn_about_pod(spec, path, report)


def _validate_containers(spec: Obj, path: str, volumes: set[str], report: Report) -> None:
    report.check_required(spec, "containers", path)
    names: set[str] = set()
    host_ports: set[str] = set()
    for field in ("containers", "initContainers"):
        for container, container_path in items_with_paths(spec, field, path):
            validate_container(container, container_path, volumes, report)
            report.check_unique(names, container["name"], f"{container_path}.name")
            validate_resize_policy(container, container_path, spec["restartPolicy"], report)
            if field == "initContainers":
                validate_init_container(container, container_path, report)
            _validate_host_ports_and_hooks(
                container, container_path, spec, host_ports if field == "containers" else set(), report
            )


def _validate_host_ports_and_hooks(
    container: Obj, path: str, spec: Obj, host_ports: set[str], report: Report
) -> None:
    for port, port_path in items_with_paths(container, "ports", path):
        if number := port.get("hostPort"):
            report.check_unique(
                host_ports, f"{port['protocol']}/{port.get('hostIP', '')}/{number}", f"{port_path}.hostPort"
            )
            if "hostNetwork" in spec and number != port["containerPort"]:
                report.invalid(
                    f"{port_path}.hostPort", number, "must match `containerPort` when `hostNetwork` is true"
                )
    grace = spec["terminationGracePeriodSeconds"]
    for hook in ("postStart", "preStop") if "lifecycle" in container else ():
        if (seconds := dig(container, "lifecycle", hook, "sleep", "seconds", default=grace)) > grace:
            detail = f"must be non-negative and less than terminationGracePeriodSeconds ({grace})"
            report.invalid(f"{path}.lifecycle.{hook}.sleep", seconds, detail)


def _validate_host_aliases_and_dns(spec: Obj, path: str, report: Report) -> None:
    """Validates the fields that become lines of /etc/hosts and /etc/resolv.conf."""
    for alias, alias_path in items_with_paths(spec, "hostAliases", path):
        report.check_syntax(f"{alias_path}.ip", alias["ip"], ip_problem)
        for name, name_path in items_with_paths(alias, "hostnames", alias_path):
            report.check_syntax(name_path, name, subdomain_problem)
    report.check_enum(spec, "dnsPolicy", path, ("ClusterFirstWithHostNet", "ClusterFirst", "Default", "None"))
    config, path = spec.get("dnsConfig", {}), f"{path}.dnsConfig"
    if spec["dnsPolicy"] == "None" and "nameservers" not in config:
        report.required(
            f"{path}.nameservers", "must provide at least one DNS nameserver when `dnsPolicy` is None"
        )
    for field, limit, syntax in (("nameservers", 3, ip_problem), ("searches", 32, _search_problem)):
        if len(config.get(field, ())) > limit:
            report.invalid(f"{path}.{field}", config[field], f"must not have more than {limit} {field}")
        for item, item_path in items_with_paths(config, field, path):
            report.check_syntax(item_path, item, syntax)
    for option, option_path in items_with_paths(config, "options", path):
        report.check_required(option, "name", option_path, _one_word_problem)
        report.check_optional(option, "value", option_path, _one_word_problem)


def _search_problem(domain: str) -> str | None:
    return None if len(domain) <= 254 and _SEARCH_DOMAIN.fullmatch(domain) else subdomain_problem(domain)


def _one_word_problem(text: str) -> str | None:
    return "must not contain whitespace" if re.search(r"[\s\0]", text) else None


def _validate_update(spec: Obj, old: Obj, report: Report) -> None:
    mutable = {"activeDeadlineSeconds", "tolerations", "schedulingGates"}
    if "schedulingGates" in old:
        mutable |= {"nodeSelector", "affinity"}
    after, before = _immutable_fields(spec, mutable), _immutable_fields(old, mutable)
    if changed := sorted(field for field in {*after, *before} if after.get(field) != before.get(field)):
        report.forbidden("spec", f"{_IMMUTABLE_MESSAGE}; this one changes {', '.join(changed)}")
    deadline, previous = spec.get("activeDeadlineSeconds"), old.get("activeDeadlineSeconds")
    if previous is not None and (deadline is None or deadline > previous):
        report.invalid("spec.activeDeadlineSeconds", deadline, "must be less than or equal to previous value")
    kept = [{**toleration, "tolerationSeconds": 0} for toleration in spec.get("tolerations", ())]
    if any({**toleration, "tolerationSeconds": 0} not in kept for toleration in old.get("tolerations", ())):
        report.forbidden(
            "spec.tolerations", "existing toleration can not be modified except its tolerationSeconds"
        )
    for gate, path in items_with_paths(spec, "schedulingGates", "spec"):
        if gate not in old.get("schedulingGates", ()):
            detail = f"only deletion is allowed, but found new scheduling gate '{gate['name']}'"
            report.forbidden(f"{path}.name", detail)


def _immutable_fields(spec: Obj, mutable: set[str]) -> Obj:
    frozen = {field: value for field, value in spec.items() if field not in mutable}
    for field in ("containers", "initContainers"):
        frozen[field] = [{**container, "image": ""} for container in spec.get(field, ())]
    return frozen


def _validate_status(status: Obj, report: Report) -> None:
    """Checks only the addresses, because DNS and the proxy rely on them."""
    for field in ("podIP", "hostIP"):
        report.check_optional(status, field, "status", ip_problem)
        for entry, path in items_with_paths(status, f"{field}s", "status"):
            report.check_syntax(f"{path}.ip", entry["ip"], ip_problem)


VALIDATION = Validation(validate_pod, status=_validate_status)
