"""Validates a container's ports, environment, mounts, probes, hooks, resources and security context."""

from collections.abc import Set

from covey.api.kinds.pod.downward_api_validation import (
    VARIABLE_FIELDS,
    validate_field_ref,
    validate_resource_ref,
)
from covey.api.objects import Obj, dig
from covey.api.quantities import parse_quantity
from covey.api.validation.formats import (
    config_key_problem,
    descending_path_problem,
    header_name_problem,
    nul_problem,
    port_name_problem,
    port_problem,
    sysctl_problem,
    variable_name_problem,
)
from covey.api.validation.metadata import key_problem, label_name_problem, subdomain_problem
from covey.api.validation.report import Report, items_with_paths

PROTOCOLS = ("SCTP", "TCP", "UDP")
MAX_ID = 2**31 - 1
_PROBES = ("livenessProbe", "readinessProbe", "startupProbe")
_PROBE_NUMBERS = (
    "initialDelaySeconds",
    "timeoutSeconds",
    "periodSeconds",
    "successThreshold",
    "failureThreshold",
)
_VALUE_SOURCES = ("fieldRef", "resourceFieldRef", "configMapKeyRef", "secretKeyRef", "fileKeyRef")


def validate_container(container: Obj, path: str, volumes: Set[str], report: Report) -> None:
    report.check_required(container, "name", path, label_name_problem)
    report.check_required(container, "image", path, _image_problem)
    report.check_enum(container, "imagePullPolicy", path, ("Always", "IfNotPresent", "Never"))
    report.check_enum(container, "terminationMessagePolicy", path, ("FallbackToLogsOnError", "File"))
    _validate_ports(container, path, report)
    _validate_environment(container, path, report)
    _validate_mounts(container, path, volumes, report)
    if container["resources"]:
        validate_resources(container["resources"], f"{path}.resources", report)
    for name in _PROBES:
        if name in container:
            _validate_probe(container[name], name, f"{path}.{name}", report)
    for name, hook in container.get("lifecycle", {}).items():
        if name != "stopSignal":
            _validate_handler(
                hook, ("exec", "httpGet", "tcpSocket", "sleep"), f"{path}.lifecycle.{name}", report
            )
    if "securityContext" in container:
        validate_security_context(container["securityContext"], f"{path}.securityContext", report)


def validate_init_container(container: Obj, path: str, report: Report) -> None:
    """Forbids probes and lifecycle hooks on an init container, unless it is a sidecar."""
    for field in ("lifecycle", *_PROBES):
        if field in container and container.get("restartPolicy") != "Always":
            report.forbidden(
                f"{path}.{field}", "may not be set for init containers without restartPolicy=Always"
            )


def _image_problem(image: str) -> str | None:
    return None if image == image.strip() else "must not have leading or trailing whitespace"


def _validate_ports(container: Obj, path: str, report: Report) -> None:
    names: set[str] = set()
    for port, port_path in items_with_paths(container, "ports", path):
        report.check_required(port, "containerPort", port_path, port_problem)
        report.check_optional(port, "hostPort", port_path, port_problem)
        report.check_enum(port, "protocol", port_path, PROTOCOLS)
        if "name" in port:
            report.check_optional(port, "name", port_path, port_name_problem)
            report.check_unique(names, port["name"], f"{port_path}.name")


def _validate_environment(container: Obj, path: str, report: Report) -> None:
    names: set[str] = set()
    for variable, variable_path in items_with_paths(container, "env", path):
        report.check_required(variable, "name", variable_path, variable_name_problem)
        if variable["name"] in names:
            report.warn(variable_path, f'hides previous definition of "{variable["name"]}"')
        names.add(variable["name"])
        if "valueFrom" in variable:
            _validate_value_source(variable, f"{variable_path}.valueFrom", report)
    for source, source_path in items_with_paths(container, "envFrom", path):
        report.check_optional(source, "prefix", source_path, variable_name_problem)
        report.check_exactly_one(
            source, ("configMapRef", "secretRef"), source_path, "configMapRef or secretRef"
        )
        for kind in ("configMapRef", "secretRef"):
            if kind in source:
                report.check_required(source[kind], "name", f"{source_path}.{kind}", subdomain_problem)


def _validate_value_source(variable: Obj, path: str, report: Report) -> None:
    source = variable["valueFrom"]
    if not source:
        report.invalid(path, "", f"must specify one of: {', '.join(f'`{name}`' for name in _VALUE_SOURCES)}")
    elif "value" in variable:
        report.invalid(path, "", "may not be specified when `value` is not empty")
    elif len(source) > 1:
        report.invalid(path, "", "may not have more than one field specified at a time")
    for kind, reference in source.items():
        if kind == "fieldRef":
            validate_field_ref(reference, f"{path}.{kind}", VARIABLE_FIELDS, report)
        elif kind == "resourceFieldRef":
            validate_resource_ref(reference, f"{path}.{kind}", report)
        elif kind != "fileKeyRef":
            report.check_syntax(f"{path}.{kind}.name", reference.get("name", ""), subdomain_problem)
            report.check_required(reference, "key", f"{path}.{kind}", config_key_problem)


def _validate_mounts(container: Obj, path: str, volumes: Set[str], report: Report) -> None:
    targets: set[str] = set()
    for mount, mount_path in items_with_paths(container, "volumeMounts", path):
        if mount["name"] not in volumes:
            report.not_found(f"{mount_path}.name", mount["name"])
        report.check_required(mount, "mountPath", mount_path, nul_problem)
        if mount["mountPath"] in targets:
            report.invalid(f"{mount_path}.mountPath", mount["mountPath"], "must be unique")
        targets.add(mount["mountPath"])
        report.check_optional(mount, "subPath", mount_path, descending_path_problem)
        report.check_optional(mount, "subPathExpr", mount_path, descending_path_problem)
        if "subPath" in mount and "subPathExpr" in mount:
            detail = "subPathExpr and subPath are mutually exclusive"
            report.invalid(f"{mount_path}.subPathExpr", mount["subPathExpr"], detail)
        report.check_enum(mount, "mountPropagation", mount_path, ("Bidirectional", "HostToContainer", "None"))
        if mount.get("mountPropagation") == "Bidirectional" and not dig(
            container, "securityContext", "privileged"
        ):
            detail = "Bidirectional mount propagation is available only to privileged containers"
            report.forbidden(f"{mount_path}.mountPropagation", detail)
    for device, device_path in items_with_paths(container, "volumeDevices", path):
        if device["name"] not in volumes:
            report.not_found(f"{device_path}.name", device["name"])


def _validate_probe(probe: Obj, name: str, path: str, report: Report) -> None:
    _validate_handler(probe, ("exec", "httpGet", "tcpSocket", "grpc"), path, report)
    for field in _PROBE_NUMBERS:
        report.check_minimum(probe, field, path)
    report.check_minimum(probe, "terminationGracePeriodSeconds", path, 1)
    if name != "readinessProbe" and probe["successThreshold"] != 1:
        report.invalid(f"{path}.successThreshold", probe["successThreshold"], "must be 1")
    if name == "readinessProbe" and "terminationGracePeriodSeconds" in probe:
        grace = probe["terminationGracePeriodSeconds"]
        report.invalid(f"{path}.terminationGracePeriodSeconds", grace, "must not be set for readinessProbes")


def _validate_handler(handler: Obj, kinds: tuple[str, ...], path: str, report: Report) -> None:
    report.check_exactly_one(handler, kinds, path, "handler type")
    for kind in kinds:
        if (action := handler.get(kind)) is None:
            continue
        if kind == "exec":
            report.check_required(action, "command", f"{path}.exec")
        elif kind == "sleep":
            report.check_minimum(action, "seconds", f"{path}.sleep")
        else:
            report.check_syntax(f"{path}.{kind}.port", action["port"], port_problem)
            report.check_enum(action, "scheme", f"{path}.{kind}", ("HTTP", "HTTPS"))
            for header in action.get("httpHeaders", ()):
                report.check_syntax(f"{path}.{kind}.httpHeaders", header["name"], header_name_problem)


def is_extended_resource(name: str) -> bool:
    return "/" in name and "kubernetes.io/" not in name


def _resource_name_problem(name: str) -> str | None:
    if "/" in name or name in ("cpu", "memory", "ephemeral-storage") or name.startswith("hugepages-"):
        return key_problem(name)
    return "must be a standard resource for containers"


def validate_resources(resources: Obj, path: str, report: Report) -> None:
    limits, requests = resources.get("limits", {}), resources.get("requests", {})
    for side, amounts in (("limits", limits), ("requests", requests)):
        for name, amount in amounts.items():
            report.check_syntax(f"{path}.{side}[{name}]", name, _resource_name_problem)
            if name.startswith("hugepages-") and not {"cpu", "memory"} & {*limits, *requests}:
                report.forbidden(path, "HugePages require cpu or memory")
            if amount.startswith("-"):
                report.invalid(f"{path}.{side}[{name}]", amount, "must be greater than or equal to 0")
            elif is_extended_resource(name) and parse_quantity(amount).denominator != 1:
                report.invalid(f"{path}.{side}[{name}]", amount, "must be an integer")
    _validate_requests(requests, limits, path, report)


def _validate_requests(requests: Obj, limits: Obj, path: str, report: Report) -> None:
    for name, request in requests.items():
        limit, is_exact = limits.get(name), is_extended_resource(name) or name.startswith("hugepages-")
        if limit is None and is_exact:
            report.required(f"{path}.limits", "Limit must be set for non overcommitable resources")
        elif limit is None or limit == request:
            continue
        elif is_exact and parse_quantity(request) != parse_quantity(limit):
            report.invalid(f"{path}.requests", request, f"must be equal to {name} limit of {limit}")
        elif parse_quantity(request) > parse_quantity(limit):
            report.invalid(
                f"{path}.requests", request, f"must be less than or equal to {name} limit of {limit}"
            )


def validate_security_context(context: Obj, path: str, report: Report) -> None:
    """Validates the security context of a pod or of a container."""
    for field in ("runAsUser", "runAsGroup", "fsGroup"):
        report.check_range(context, field, path, 0, MAX_ID)
    for group, group_path in items_with_paths(context, "supplementalGroups", path):
        if not 0 <= group <= MAX_ID:
            report.invalid(group_path, group, f"must be between 0 and {MAX_ID}, inclusive")
    report.check_enum(context, "fsGroupChangePolicy", path, ("Always", "OnRootMismatch"))
    report.check_enum(context, "supplementalGroupsPolicy", path, ("Merge", "Strict"))
    report.check_enum(context, "procMount", path, ("Default", "Unmasked"))
    for field in ("seccompProfile", "appArmorProfile"):
        kinds = ("Localhost", "RuntimeDefault", "Unconfined")
        report.check_enum(context.get(field, {}), "type", f"{path}.{field}", kinds)
        if dig(context, field, "type") == "Localhost":
            report.check_required(context[field], "localhostProfile", f"{path}.{field}")
    for sysctl, sysctl_path in items_with_paths(context, "sysctls", path):
        report.check_required(sysctl, "name", sysctl_path, sysctl_problem)
    if context.get("allowPrivilegeEscalation") is False:
        conflict = "cannot set `allowPrivilegeEscalation` to false and"
        if context.get("privileged"):
            report.invalid(path, context, f"{conflict} `privileged` to true")
        if "CAP_SYS_ADMIN" in dig(context, "capabilities", "add", default=()):
            report.invalid(path, context, f"{conflict} `capabilities.Add` CAP_SYS_ADMIN")
