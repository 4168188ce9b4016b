"""Builds a pod with a stable identity: a name, a hostname, a subdomain and claims."""

from collections.abc import Mapping

from covey.api.objects import Obj, name_of, namespace_of, owner_reference
from covey.api.well_known import POD_INDEX, POD_NAME
from covey.controllers.common.sets.ordinals import ordinal_of, parent_name_of
from covey.controllers.common.sets.volume_claims import ClaimTemplates


def identity_labels(name: str) -> dict[str, str]:
    return {POD_NAME: name, POD_INDEX: str(ordinal_of(name))}


def pod_with_identity(
    name: str,
    template: Obj,
    *,
    owner: Obj,
    subdomain: str,
    storage: ClaimTemplates,
    labels: Mapping[str, str],
    annotations: Mapping[str, str],
) -> Obj:
    given = template.get("metadata") or {}
    metadata = {
        "name": name,
        "generateName": f"{parent_name_of(name)}-",
        "namespace": namespace_of(owner),
        "labels": {**given.get("labels", {}), **labels, **identity_labels(name)},
        "annotations": {**given.get("annotations", {}), **annotations},
        "finalizers": given.get("finalizers"),
        "ownerReferences": [owner_reference(owner)],
    }
    spec = template.get("spec") or {}
    spec = {**spec, "hostname": name, "subdomain": subdomain, "volumes": _volumes(spec, name, storage)}
    for optional in ("subdomain", "volumes"):
        if not spec[optional]:
            del spec[optional]
    metadata = {field: value for field, value in metadata.items() if value}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def _volumes(spec: Obj, pod_name: str, storage: ClaimTemplates) -> list[Obj]:
    """A claim template replaces the volume of the same name."""
    claimed = {
        name_of(template): {"name": name_of(template), "persistentVolumeClaim": {"claimName": claim}}
        for claim, template in storage.claims(pod_name).items()
    }
    return [*claimed.values(), *(v for v in spec.get("volumes", ()) if v.get("name") not in claimed)]
