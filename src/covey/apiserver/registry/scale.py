"""The `scale` subresource, which reads and writes a workload's replica count."""

from functools import partial
from typing import Any

from covey.api.crds import in_version
from covey.api.errors import BadRequest, FieldError, invalid
from covey.api.objects import Obj, dig
from covey.api.resources import Resource
from covey.api.selectors import Selector
from covey.api.validation import decode_and_default
from covey.api.verbs import FieldValidation, PatchType
from covey.apiserver.admission.attributes import Attributes
from covey.apiserver.patch import apply_patch
from covey.apiserver.registry.registry import Registry
from covey.apiserver.registry.write_request import WriteRequest

SCALE = Resource("autoscaling", "v1", "Scale", "scales")
_SHOWN_METADATA = ("name", "namespace", "uid", "resourceVersion", "creationTimestamp")


def _path(resource: Resource, name: str, default: str) -> list[str]:
    text: str = dig(resource.custom, "subresources", "scale", name, default=default)
    return text.lstrip(".").split(".")


def scale_of(resource: Resource, obj: Obj) -> Obj:
    wanted = dig(obj, *_path(resource, "specReplicasPath", ".spec.replicas"))
    status = {"replicas": dig(obj, *_path(resource, "statusReplicasPath", ".status.replicas"), default=0)}
    if resource.custom is None:
        status["selector"] = str(Selector.from_spec(obj["spec"]["selector"]))
    elif selector := dig(obj, *_path(resource, "labelSelectorPath", "")):
        status["selector"] = selector
    meta = {name: value for name, value in obj["metadata"].items() if name in _SHOWN_METADATA}
    scale = {"kind": SCALE.kind, "apiVersion": SCALE.api_version, "metadata": meta}
    return {**scale, "spec": {"replicas": wanted} if wanted else {}, "status": status}


def update_scale(registry: Registry, write: WriteRequest, body: Any) -> Obj:
    if not isinstance(body, dict) or (body.get("kind") or SCALE.kind) != SCALE.kind:
        raise BadRequest("the body must be a Scale object")
    typed = {**body, "kind": SCALE.kind, "apiVersion": SCALE.api_version}
    scale = decode_and_default(SCALE, typed, write.options.validation, write.warn)
    if registry.admission.has_hooks:
        old = scale_of(write.resource, registry.current(write))
        decode = partial(decode_and_default, SCALE, validation=FieldValidation.IGNORE, warn=write.warn)
        scale = registry.admission.mutate(Attributes(write, "UPDATE", scale, old), decode)
        registry.admission.validate(Attributes(write, "UPDATE", scale, old))
    replicas = dig(scale, "spec", "replicas", default=0)
    if replicas < 0:
        problem = FieldError.invalid("spec.replicas", replicas, "must be greater than or equal to 0")
        raise invalid(SCALE.group, SCALE.kind, write.key.name, [problem])
    patch = replicas
    for step in reversed(_path(write.resource, "specReplicasPath", ".spec.replicas")):
        patch = {step: patch}
    identity = ("name", "uid", "resourceVersion")
    patch["metadata"] = {name: value for name in identity if (value := dig(scale, "metadata", name))}
    saved = registry.patch(write, patch, PatchType.MERGE)
    return scale_of(in_version(write.resource, saved["apiVersion"]), saved)


def patch_scale(registry: Registry, write: WriteRequest, patch: Any, kind: PatchType) -> Obj:
    scale = scale_of(write.resource, registry.current(write))
    # A Scale has no lists, so the merging kinds of patch agree.
    kind = kind if kind is PatchType.JSON else PatchType.MERGE
    return update_scale(registry, write, apply_patch(SCALE, scale, patch, kind))
