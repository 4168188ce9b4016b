"""The CustomResourceDefinitions that covey installs, and the resources that any definition serves."""

from dataclasses import replace
from functools import cache

from covey.api.kinds.disaggregatedset.schema import DISAGGREGATED_SET_SCHEMA, ROLE_SCALER_SCHEMA
from covey.api.kinds.leaderworkerset.rules import with_rules
from covey.api.kinds.leaderworkerset.schema import LEADER_WORKER_SET_SCHEMA
from covey.api.objects import Obj, clone, dig, name_of
from covey.api.resources import (
    CRDS,
    DISAGGREGATED_SETS,
    FAULTS,
    LEADER_WORKER_SETS,
    PREINSTALLED_IDS,
    ROLE_SCALERS,
    Resource,
)

_AGE = {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}
_SCALE = {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"}


def _definition(resource: Resource, schema: Obj, subresources: Obj, columns: list[Obj]) -> Obj:
    names: Obj = {"plural": resource.plural, "singular": resource.singular}
    names |= {"kind": resource.kind, "listKind": f"{resource.kind}List"}
    if resource.short_names:
        names["shortNames"] = resource.short_names
    version = {"name": resource.version, "served": True, "storage": True, "subresources": subresources}
    version |= {"schema": {"openAPIV3Schema": schema}, "additionalPrinterColumns": [*columns, _AGE]}
    spec = {
        "group": resource.group,
        "names": names,
        "scope": "Namespaced" if resource.namespaced else "Cluster",
        "versions": [version],
        "conversion": {"strategy": "None"},
    }
    metadata = {"name": resource.id, "labels": {"app.kubernetes.io/managed-by": "covey"}}
    return clone({"apiVersion": CRDS.api_version, "kind": CRDS.kind, "metadata": metadata, "spec": spec})


def leader_worker_set_crd() -> Obj:
    """Returns the definition that the operator installs on real Kubernetes."""
    return _leader_worker_set_crd(with_rules(LEADER_WORKER_SET_SCHEMA))


def _leader_worker_set_crd(schema: Obj) -> Obj:
    scale = {**_SCALE, "labelSelectorPath": ".status.hpaPodSelector"}
    columns = [
        {"name": "Ready", "type": "integer", "jsonPath": ".status.readyReplicas"},
        {"name": "Desired", "type": "integer", "jsonPath": ".spec.replicas"},
        {"name": "Up-to-date", "type": "integer", "jsonPath": ".status.updatedReplicas"},
    ]
    return _definition(LEADER_WORKER_SETS, schema, {"status": {}, "scale": scale}, columns)


def disaggregated_set_crds() -> list[Obj]:
    scale = {**_SCALE, "labelSelectorPath": ".status.selector"}
    columns = [
        {"name": "Desired", "type": "integer", "jsonPath": ".spec.replicas"},
        {"name": "Current", "type": "integer", "jsonPath": ".status.replicas"},
    ]
    return [
        _definition(DISAGGREGATED_SETS, DISAGGREGATED_SET_SCHEMA, {"status": {}}, []),
        _definition(ROLE_SCALERS, ROLE_SCALER_SCHEMA, {"status": {}, "scale": scale}, columns),
    ]


def fault_crd() -> Obj:
    free = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    schema = {
        "type": "object",
        "description": "A failure that `covey fault` has put in place. Its fields are internal to covey.",
        "properties": {"spec": free, "status": free},
    }
    return _definition(FAULTS, schema, {"status": {}}, [])


def preinstalled_crds() -> list[Obj]:
    return [_leader_worker_set_crd(LEADER_WORKER_SET_SCHEMA), *disaggregated_set_crds(), fault_crd()]


def keeps_its_spec(crd: Obj) -> bool:
    """Whether covey takes another definition of this name with a warning, and goes on with its own. A refusal
    would break the set-ups that install upstream's, as they must on Kubernetes."""
    return name_of(crd) in (DISAGGREGATED_SETS.id, ROLE_SCALERS.id)


def resources_of(crd: Obj) -> list[Resource]:
    """Returns a Resource for each served version, with the storage version first."""
    spec, names = crd["spec"], crd["spec"]["names"]
    return [
        Resource(
            spec["group"],
            version["name"],
            names["kind"],
            names["plural"],
            namespaced=spec["scope"] == "Namespaced",
            short_names=tuple(names.get("shortNames", ())),
            categories=tuple(names.get("categories", ())),
            subresources=tuple(
                name for name in ("status", "scale") if name in version.get("subresources", ())
            ),
            selectable=tuple(field["jsonPath"][1:] for field in version.get("selectableFields", ())),
            custom=version,
            names=names,
            definition=None if name_of(crd) in PREINSTALLED_IDS else crd,
        )
        for version in sorted(spec["versions"], key=lambda version: not version["storage"])
        if version["served"]
    ]


def conversion_webhook(resource: Resource) -> Obj | None:
    """Returns the `webhook` that converts between a custom resource's versions, if one does."""
    conversion = resource.definition and resource.definition["spec"].get("conversion")
    return conversion.get("webhook", {}) if conversion and conversion["strategy"] == "Webhook" else None


def storage_version(resource: Resource) -> str:
    """Returns the `apiVersion` in which a custom resource's definition wants it stored."""
    versions = dig(resource.definition, "spec", "versions")
    return f"{resource.group}/{next(each['name'] for each in versions if each['storage'])}"


def in_version(resource: Resource, api_version: str) -> Resource:
    """Returns another version of a custom resource, served or not. It has no schema if it was removed."""
    if api_version == resource.api_version:
        return resource
    name, versions = api_version.rpartition("/")[2], dig(resource.definition, "spec", "versions", default=())
    return replace(resource, version=name, custom=next((v for v in versions if v["name"] == name), None))


def deprecation_warning(resource: Resource) -> str | None:
    """Returns the warning for a deprecated version of a custom resource, or None."""
    if resource.custom is None or not resource.custom.get("deprecated"):
        return None
    return (
        resource.custom.get("deprecationWarning") or f"{resource.api_version} {resource.kind} is deprecated"
    )


def served_version(resource: Resource) -> Obj | None:
    """Returns a custom resource's entry in `spec.versions`. Those in `resources` work too."""
    return resource.custom or _preinstalled_versions().get(resource)


@cache
def _preinstalled_versions() -> dict[Resource, Obj | None]:
    return {resource: resource.custom for crd in preinstalled_crds() for resource in resources_of(crd)}
