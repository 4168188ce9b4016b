"""Validates Pod objects."""

import re

from covey.api.kinds.loader import Validation
from covey.api.kinds.pod.container_validation import (
    check_container,
    check_init_container,
    check_security_context,
)
from covey.api.kinds.pod.scheduling_validation import check_placement
from covey.api.kinds.pod.volume_validation import check_volumes
from covey.api.objects import Obj, dig
from covey.api.validation.formats import ip_problem
from covey.api.validation.metadata import (
    check_labels_and_annotations,
    key_problem,
    label_name_problem,
    subdomain_problem,
)
from covey.api.validation.report import Report, each
from covey.api.validation.unsupported_fields import warn_of_annotations, warn_of_pod

_SEARCH_DOMAIN = re.compile(r"\.|_?[a-z0-9][-_a-z0-9]*(\._?[a-z0-9][-_a-z0-9]*)*\.?")
_FROZEN = (
    "pod updates may not change fields other than `spec.containers[*].image`,`spec.initContainers[*].image`,"
    "`spec.activeDeadlineSeconds`,`spec.tolerations` (only additions to existing tolerations),"
    "`spec.terminationGracePeriodSeconds` (allow it to be set to 1 if it was previously negative)"
)


def check_pod(pod: Obj, old: Obj | None, report: Report) -> None:
    spec = pod["spec"]
    if old is not None and spec == old["spec"]:
        return
    _check_spec(spec, "spec", frozenset(), report)
    if "nodeName" in spec and "schedulingGates" in spec:
        report.forbidden("spec.nodeName", "cannot be set until all schedulingGates have been cleared")
    if old is not None:
        _check_update(spec, old["spec"], report)


def check_template(
    template: Obj,
    path: str,
    report: Report,
    *,
    claims: frozenset[str] = frozenset(),
    restart_policies: tuple[str, ...] = ("Always",),
) -> None:
    """`claims` are the volumes that the controller adds."""
    spec, spec_path = template["spec"], f"{path}.spec"
    check_labels_and_annotations(template["metadata"], f"{path}.metadata", report)
    warn_of_annotations(template["metadata"], f"{path}.metadata", "Pod", report)
    _check_spec(spec, spec_path, claims, report, restart_policies)
    if "activeDeadlineSeconds" in spec and restart_policies == ("Always",):
        detail = "activeDeadlineSeconds is not supported in the template of pods that always restart"
        report.forbidden(f"{spec_path}.activeDeadlineSeconds", detail)


def _check_spec(
    spec: Obj,
    path: str,
    claims: frozenset[str],
    report: Report,
    restart_policies: tuple[str, ...] = ("Always", "OnFailure", "Never"),
) -> None:
    _check_containers(spec, path, check_volumes(spec, path, claims, report), report)
    report.choice(spec, "restartPolicy", path, restart_policies)
    report.choice(spec, "preemptionPolicy", path, ("Never", "PreemptLowerPriority"))
    report.between(spec, "activeDeadlineSeconds", path, 1, 2**31 - 1)
    for field in ("hostname", "subdomain"):
        report.optional(spec, field, path, label_name_problem)
    for field in ("serviceAccountName", "nodeName", "priorityClassName", "runtimeClassName"):
        report.optional(spec, field, path, subdomain_problem)
    for gate, gate_path in each(spec, "readinessGates", path):
        report.text(f"{gate_path}.conditionType", gate["conditionType"], key_problem)
    if spec["securityContext"]:
        check_security_context(spec["securityContext"], f"{path}.securityContext", report)
    report.choice(spec.get("os", {}), "name", f"{path}.os", ("linux", "windows"))
    if spec.get("shareProcessNamespace") and "hostPID" in spec:
        report.invalid(
            f"{path}.shareProcessNamespace", True, "ShareProcessNamespace and HostPID cannot both be enabled"
        )
    _check_names_and_dns(spec, path, report)
    check_placement(spec, path, report)
    warn_of_pod(spec, path, report)


def _check_containers(spec: Obj, path: str, volumes: set[str], report: Report) -> None:
    report.needs(spec, "containers", path)
    if "ephemeralContainers" in spec:
        report.forbidden(f"{path}.ephemeralContainers", "cannot be set on create")
    names: set[str] = set()
    host_ports: set[str] = set()
    for field in ("containers", "initContainers"):
        for container, container_path in each(spec, field, path):
            check_container(container, container_path, volumes, report)
            report.distinct(names, container["name"], f"{container_path}.name")
            if field == "initContainers":
                check_init_container(container, container_path, report)
            _check_against_pod(
                container, container_path, spec, host_ports if field == "containers" else set(), report
            )


def _check_against_pod(container: Obj, path: str, spec: Obj, host_ports: set[str], report: Report) -> None:
    for port, port_path in each(container, "ports", path):
        if number := port.get("hostPort"):
            report.distinct(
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


def _check_names_and_dns(spec: Obj, path: str, report: Report) -> None:
    """These end up as lines of /etc/hosts and /etc/resolv.conf."""
    for alias, alias_path in each(spec, "hostAliases", path):
        report.text(f"{alias_path}.ip", alias["ip"], ip_problem)
        for name, name_path in each(alias, "hostnames", alias_path):
            report.text(name_path, name, subdomain_problem)
    report.choice(spec, "dnsPolicy", path, ("ClusterFirstWithHostNet", "ClusterFirst", "Default", "None"))
    config, path = spec.get("dnsConfig", {}), f"{path}.dnsConfig"
    if spec["dnsPolicy"] == "None" and "nameservers" not in config:
        report.required(
            f"{path}.nameservers", "must provide at least one DNS nameserver when `dnsPolicy` is None"
        )
    for field, limit, syntax in (("nameservers", 3, ip_problem), ("searches", 32, _search_problem)):
        if len(config.get(field, ())) > limit:
            report.invalid(f"{path}.{field}", config[field], f"must not have more than {limit} {field}")
        for item, item_path in each(config, field, path):
            report.text(item_path, item, syntax)
    for option, option_path in each(config, "options", path):
        report.needs(option, "name", option_path, _one_word_problem)
        report.optional(option, "value", option_path, _one_word_problem)


def _search_problem(domain: str) -> str | None:
    return None if len(domain) <= 254 and _SEARCH_DOMAIN.fullmatch(domain) else subdomain_problem(domain)


def _one_word_problem(text: str) -> str | None:
    return "must not contain whitespace" if re.search(r"[\s\0]", text) else None


def _check_update(spec: Obj, old: Obj, report: Report) -> None:
    mutable = {"activeDeadlineSeconds", "tolerations", "schedulingGates"}
    if "schedulingGates" in old:
        mutable |= {"nodeSelector", "affinity"}
    after, before = _frozen_part(spec, mutable), _frozen_part(old, mutable)
    if changed := sorted(field for field in {*after, *before} if after.get(field) != before.get(field)):
        report.forbidden("spec", f"{_FROZEN}; this one changes {', '.join(changed)}")
    deadline, previous = spec.get("activeDeadlineSeconds"), old.get("activeDeadlineSeconds")
    if previous is not None and (deadline is None or deadline > previous):
        report.invalid("spec.activeDeadlineSeconds", deadline, "must be less than or equal to previous value")
    kept = [{**toleration, "tolerationSeconds": 0} for toleration in spec.get("tolerations", ())]
    if any({**toleration, "tolerationSeconds": 0} not in kept for toleration in old.get("tolerations", ())):
        report.forbidden(
            "spec.tolerations", "existing toleration can not be modified except its tolerationSeconds"
        )
    for gate, path in each(spec, "schedulingGates", "spec"):
        if gate not in old.get("schedulingGates", ()):
            detail = f"only deletion is allowed, but found new scheduling gate '{gate['name']}'"
            report.forbidden(f"{path}.name", detail)


def _frozen_part(spec: Obj, mutable: set[str]) -> Obj:
    frozen = {field: value for field, value in spec.items() if field not in mutable}
    for field in ("containers", "initContainers"):
        frozen[field] = [{**container, "image": ""} for container in spec.get(field, ())]
    return frozen


def _check_status(status: Obj, report: Report) -> None:
    """Checks only the addresses, because DNS and the proxy rely on them."""
    for field in ("podIP", "hostIP"):
        report.optional(status, field, "status", ip_problem)
        for entry, path in each(status, f"{field}s", "status"):
            report.text(f"{path}.ip", entry["ip"], ip_problem)


VALIDATION = Validation(check_pod, status=_check_status)
