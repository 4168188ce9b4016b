"""One stored object, shown in each version that serves it."""

from dataclasses import replace

from covey.api.kinds.horizontalpodautoscaler import conversion as autoscalers
from covey.api.objects import Obj
from covey.api.resources import EVENTS, OLDER_AUTOSCALERS, Resource
from covey.api.selectors import FieldSelector, Scope

_CORE_NAMES = {
    "regarding": "involvedObject",
    "note": "message",
    "reportingController": "reportingComponent",
    "deprecatedSource": "source",
    "deprecatedFirstTimestamp": "firstTimestamp",
    "deprecatedLastTimestamp": "lastTimestamp",
    "deprecatedCount": "count",
}
_NEWER_NAMES = {core: newer for newer, core in _CORE_NAMES.items()}


def _rename_field(field: str, names: dict[str, str]) -> str:
    head, dot, rest = field.partition(".")
    return names.get(head, head) + dot + rest


NEWER_EVENTS = replace(
    EVENTS,
    group="events.k8s.io",
    selectable=tuple(_rename_field(field, _NEWER_NAMES) for field in EVENTS.selectable if field != "source"),
)


def storage_id(resource: Resource) -> str:
    return EVENTS.id if resource is NEWER_EVENTS else resource.id


def shown(resource: Resource, stored: Obj) -> Obj:
    """Versions of a custom resource differ in `apiVersion` alone."""
    if stored["apiVersion"] == resource.api_version:
        return stored
    if resource is OLDER_AUTOSCALERS:
        return autoscalers.as_v1(stored)
    if resource is NEWER_EVENTS:
        stored = {"eventTime": None} | {_NEWER_NAMES.get(name, name): v for name, v in stored.items()}
    return {**stored, "apiVersion": resource.api_version}


def storable(resource: Resource, obj: Obj, before: Obj | None) -> Obj:
    """`before` is what is stored now."""
    if resource is OLDER_AUTOSCALERS:
        return autoscalers.as_v2(obj, before)
    if resource is not NEWER_EVENTS:
        return obj
    renamed = {_CORE_NAMES.get(name, name): value for name, value in obj.items()}
    return {"involvedObject": {}, "source": {}, **renamed, "apiVersion": EVENTS.api_version}


def stored_scope(resource: Resource, scope: Scope) -> Scope:
    if not resource.namespaced and scope.namespace:
        return replace(scope, namespace="")
    if resource is not NEWER_EVENTS:
        return scope
    terms = (term._replace(field=_rename_field(term.field, _CORE_NAMES)) for term in scope.fields.terms)
    return replace(scope, fields=FieldSelector(tuple(sorted(terms))))
