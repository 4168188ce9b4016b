"""Converts objects between the stored version and the other served versions."""

from dataclasses import replace

from covey.api.crds import conversion_webhook, in_version
from covey.api.kinds.horizontalpodautoscaler import conversion as autoscalers
from covey.api.objects import Obj, resource_version_of
from covey.api.resources import EVENTS, HPAS_V1, Resource
from covey.api.selectors import FieldSelector, Scope
from covey.api.validation.decode_object import pruned

_TO_CORE_FIELDS = {
    "regarding": "involvedObject",
    "note": "message",
    "reportingController": "reportingComponent",
    "deprecatedSource": "source",
    "deprecatedFirstTimestamp": "firstTimestamp",
    "deprecatedLastTimestamp": "lastTimestamp",
    "deprecatedCount": "count",
}
_FROM_CORE_FIELDS = {core: newer for newer, core in _TO_CORE_FIELDS.items()}


def _rename_field(field: str, names: dict[str, str]) -> str:
    head, dot, rest = field.partition(".")
    return names.get(head, head) + dot + rest


EVENTS_V1 = replace(
    EVENTS,
    group="events.k8s.io",
    selectable=tuple(
        _rename_field(field, _FROM_CORE_FIELDS) for field in EVENTS.selectable if field != "source"
    ),
)


def storage_id(resource: Resource) -> str:
    return EVENTS.id if resource is EVENTS_V1 else resource.id


def to_served_version(resource: Resource, stored: Obj) -> Obj:
    """Converts a stored object to the version of `resource`. One that needs a webhook stays as it is."""
    if stored["apiVersion"] == resource.api_version or conversion_webhook(resource) is not None:
        return stored
    if resource is HPAS_V1:
        return autoscalers.as_v1(stored)
    if resource is EVENTS_V1:
        stored = {"eventTime": None} | {_FROM_CORE_FIELDS.get(name, name): v for name, v in stored.items()}
    return {**stored, "apiVersion": resource.api_version}


def with_current_schema(resource: Resource, stored: Obj) -> Obj:
    """Prunes and defaults a custom object that was written before its definition last changed."""
    if resource.definition is None or "resourceVersion" not in stored["metadata"]:  # as in a dry run
        return stored
    if resource_version_of(stored) > resource_version_of(resource.definition):
        return stored
    return pruned(in_version(resource, stored["apiVersion"]), stored, with_defaults=True)


def as_read(resource: Resource, stored: Obj) -> Obj:
    """What a client reads. An object that needs a webhook must have been through it already."""
    if resource.definition is None or conversion_webhook(resource) is not None:
        return to_served_version(resource, stored)
    obj = with_current_schema(resource, stored)
    return (
        obj
        if obj["apiVersion"] == resource.api_version
        else pruned(resource, to_served_version(resource, obj))
    )


def to_storage_version(resource: Resource, obj: Obj, before: Obj | None) -> Obj:
    """Converts an object to the stored version. `before` is the object that is stored now."""
    if resource is HPAS_V1:
        return autoscalers.as_v2(obj, before)
    if resource is not EVENTS_V1:
        return obj
    renamed = {_TO_CORE_FIELDS.get(name, name): value for name, value in obj.items()}
    return {"involvedObject": {}, "source": {}, **renamed, "apiVersion": EVENTS.api_version}


def stored_scope(resource: Resource, scope: Scope) -> Scope:
    """Converts the namespace and field selector of a list or watch to those of the stored version."""
    if not resource.namespaced and scope.namespace:
        return replace(scope, namespace="")
    if resource is not EVENTS_V1:
        return scope
    terms = (term._replace(field=_rename_field(term.field, _TO_CORE_FIELDS)) for term in scope.fields.terms)
    return replace(scope, fields=FieldSelector(tuple(sorted(terms))))
