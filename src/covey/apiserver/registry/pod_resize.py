"""The rules of a pod's `resize` subresource, like upstream's podResizeStrategy and ValidatePodResize."""

from contextlib import suppress

from covey.api.errors import invalid
from covey.api.kinds.pod.container_validation import validate_resources
from covey.api.objects import Obj, name_of
from covey.api.pod_resources import COMPUTE_RESOURCES, qos_class
from covey.api.pods import is_sidecar
from covey.api.validation.report import Report, ReportFull, items_with_paths
from covey.api.validation.resize_policy import validate_resize_policy

_CONTAINER_FIELDS = ("containers", "initContainers")
_RESIZABLE_FIELDS = ("resources", "resizePolicy")


def with_resources_of(old: Obj, proposed: Obj) -> Obj:
    """Returns `old` with the resources and resize policies of `proposed`. Other changes are dropped."""
    spec = {name: value for name, value in old["spec"].items() if name not in _CONTAINER_FIELDS}
    for field in _CONTAINER_FIELDS:
        before, after = old["spec"].get(field, []), proposed["spec"].get(field, [])
        if _names(before) == _names(after):  # otherwise validation refuses them
            after = [_resized(*pair) for pair in zip(before, after, strict=True)]
        spec |= {field: after} if after else {}
    return {**old, "spec": spec}


def validate_resize(new: Obj, old: Obj) -> None:
    """Raises Invalid unless `old` may be resized to `new`."""
    report = Report()
    with suppress(ReportFull):
        _validate_spec(new["spec"], old["spec"], report)
    if report.errors:
        raise invalid("", "Pod", name_of(old), report.errors)


def _names(containers: list[Obj]) -> list[str]:
    return [container["name"] for container in containers]


def _resized(before: Obj, after: Obj) -> Obj:
    kept = {name: value for name, value in before.items() if name not in _RESIZABLE_FIELDS}
    return kept | {name: after[name] for name in _RESIZABLE_FIELDS if name in after}


def _validate_spec(spec: Obj, old: Obj, report: Report) -> None:
    if spec.get("resources"):
        return report.forbidden("spec", "pods with pod-level resources cannot be resized")
    for field in _CONTAINER_FIELDS:
        before, after = _names(old.get(field, [])), _names(spec.get(field, []))
        if before != after:
            change = "renamed or reordered" if len(before) == len(after) else "added or removed"
            return report.forbidden(f"spec.{field}", f"containers may not be {change} on resize")
    if qos_class(spec) != qos_class(old):
        report.invalid("spec", qos_class(old), "Pod QOS Class may not change as a result of resizing")
    for field in _CONTAINER_FIELDS:
        for (container, path), was in zip(
            items_with_paths(spec, field, "spec"), old.get(field, ()), strict=True
        ):
            validate_resources(container["resources"], f"{path}.resources", report)
            validate_resize_policy(container, path, spec["restartPolicy"], report)
            if field == "containers" or is_sidecar(container):
                _validate_change(container["resources"], was["resources"], f"{path}.resources", report)
            elif container["resources"] != was["resources"]:
                report.forbidden("spec", "resources for non-sidecar init containers are immutable")
    return None


def _validate_change(resources: Obj, old: Obj, path: str, report: Report) -> None:
    for side in ("requests", "limits"):
        if old.get(side, {}).keys() - resources.get(side, {}).keys():
            report.forbidden(f"{path}.{side}", f"resource {side} cannot be removed")
    if _fixed_part(resources) != _fixed_part(old):
        report.forbidden("spec", "only cpu and memory resources are mutable")


def _fixed_part(resources: Obj) -> list[object]:
    return [
        resources.get("claims"),
        *(
            {
                name: amount
                for name, amount in resources.get(side, {}).items()
                if name not in COMPUTE_RESOURCES
            }
            for side in ("requests", "limits")
        ),
    ]
