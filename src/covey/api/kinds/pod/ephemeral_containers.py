"""The rules of a pod's `ephemeralcontainers` subresource, which `kubectl debug` writes."""

from covey.api.kinds.pod.container_validation import validate_container
from covey.api.objects import Obj
from covey.api.pods import all_containers
from covey.api.validation.report import Report, items_with_paths

_FIELD = "ephemeralContainers"
_FORBIDDEN = ("ports", "resources", "resizePolicy", "restartPolicy", "lifecycle")
_PROBES = ("livenessProbe", "readinessProbe", "startupProbe")


def with_ephemeral_containers_of(old: Obj, proposed: Obj) -> Obj:
    spec = {field: value for field, value in old["spec"].items() if field != _FIELD}
    containers = proposed["spec"].get(_FIELD)
    return {**old, "spec": {**spec, _FIELD: containers} if containers else spec}


def validate_ephemeral_containers(spec: Obj, old: Obj, report: Report) -> None:
    """They can be added, but never changed or removed."""
    targets = {container["name"] for container in all_containers({"spec": spec})}
    names, volumes = set(targets), {volume["name"] for volume in spec.get("volumes", ())}
    for container, path in items_with_paths(spec, _FIELD, "spec"):
        validate_container(container, path, volumes, report)
        report.check_unique(names, container["name"], f"{path}.name")
        if (target := container.get("targetContainerName")) and target not in targets:
            report.invalid(f"{path}.targetContainerName", target, "must name a container of the pod")
        for field in filter(container.get, (*_FORBIDDEN, *_PROBES)):
            report.forbidden(f"{path}.{field}", "cannot be set for an Ephemeral Container")
        for mount, mount_path in items_with_paths(container, "volumeMounts", path):
            for field in filter(mount.get, ("subPath", "subPathExpr")):
                report.forbidden(f"{mount_path}.{field}", "cannot be set for an Ephemeral Container")
    for container in old.get(_FIELD, ()):
        if container not in spec.get(_FIELD, ()):
            detail = f'existing ephemeral containers "{container["name"]}" may not be changed or removed'
            report.forbidden(f"spec.{_FIELD}", detail)
