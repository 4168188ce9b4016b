"""What admission knows of a request, and which webhooks and policies that request matches."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from covey.api.objects import Obj, dig
from covey.api.resources import NAMESPACES, Resource
from covey.api.selectors import Selector
from covey.apiserver.registry.write_request import WriteRequest


@dataclass(frozen=True, slots=True)
class Attributes:
    write: WriteRequest
    operation: str  # CREATE, UPDATE, DELETE or CONNECT
    obj: Obj | None
    old: Obj | None
    #: A delete's options.
    options: Obj | None = None

    @property
    def name(self) -> str:
        return self.write.key.name or str(dig(self.obj, "metadata", "name", default=""))

    @property
    def namespace(self) -> str:
        is_namespace = self.write.resource is NAMESPACES
        return self.name if is_namespace else self.write.key.namespace


def matched_version(
    attributes: Attributes,
    criteria: Obj,
    rules: Sequence[Obj],
    namespace: Obj | None,
    equivalents: Sequence[Resource],
) -> Resource | None:
    """The version in which a webhook or a policy wants to see the request, or None if it does not.

    `criteria` holds the selectors and the `matchPolicy`. `equivalents` are the resource's other versions.
    """
    if criteria.get("matchPolicy") == "Exact":
        equivalents = ()
    versions = (attributes.write.resource, *equivalents)
    found = next((each for each in versions if any(rule_matches(r, attributes, each) for r in rules)), None)
    return found if found and selectors_match(attributes, criteria, namespace) else None


def rule_matches(rule: Obj, attributes: Attributes, resource: Resource) -> bool:
    subresource, scope = attributes.write.subresource, "Namespaced" if resource.namespaced else "Cluster"
    patterns = (each.partition("/") for each in rule.get("resources", ()))
    return (
        _lists(rule, "operations", attributes.operation)
        and _lists(rule, "apiGroups", resource.group)
        and _lists(rule, "apiVersions", resource.version)
        and any(plural in ("*", resource.plural) and sub in ("*", subresource) for plural, _, sub in patterns)
        and rule.get("scope", "*") in ("*", scope)
        and attributes.name in rule.get("resourceNames", (attributes.name,))
    )


def selectors_match(attributes: Attributes, criteria: Obj, namespace: Obj | None) -> bool:
    if attributes.write.resource is NAMESPACES and not attributes.write.subresource:
        namespace = attributes.obj or namespace
    if namespace and not _selects(criteria.get("namespaceSelector"), namespace):
        return False
    selector = criteria.get("objectSelector")
    objects = (each for each in (attributes.obj, attributes.old) if each and "metadata" in each)
    return not selector or any(_selects(selector, each) for each in objects)


def _lists(rule: Obj, field: str, value: str) -> bool:
    return "*" in rule.get(field, ()) or value in rule.get(field, ())


def _selects(selector: Obj | None, obj: Obj) -> bool:
    labels: Mapping[str, str] = dig(obj, "metadata", "labels", default={})
    try:
        return not selector or Selector.from_spec(selector).matches(labels)
    except ValueError:  # an older covey stored selectors unchecked
        return False


def admission_request(attributes: Attributes, version: Resource, obj: Obj | None, old: Obj | None) -> Obj:
    """An AdmissionRequest, less its uid. `obj` and `old` are in `version`."""
    write = attributes.write
    request: Obj = {"kind": _kind_of(obj or old), "resource": _resource_of(version)}
    request |= {
        "requestKind": _kind_of(
            attributes.obj or {"apiVersion": write.resource.api_version, "kind": write.resource.kind}
        ),
        "requestResource": _resource_of(write.resource),
    }
    optional = {
        "subResource": write.subresource,
        "requestSubResource": write.subresource,
        "name": attributes.name,
        "namespace": attributes.namespace,
    }
    request |= {name: value for name, value in optional.items() if value}
    request |= {"operation": attributes.operation, "userInfo": write.user.to_json()}
    return request | {
        "object": obj,
        "oldObject": old,
        "dryRun": write.options.dry_run,
        "options": _options(attributes),
    }


def _kind_of(obj: Obj | None) -> Obj:
    assert obj is not None
    group, _, version = obj["apiVersion"].rpartition("/")
    return {"group": group, "version": version, "kind": obj["kind"]}


def _resource_of(resource: Resource) -> Obj:
    return {"group": resource.group, "version": resource.version, "resource": resource.plural}


def _options(attributes: Attributes) -> Obj | None:
    if attributes.operation == "CONNECT":
        return None
    options = attributes.write.options
    of_write = {"fieldManager": options.field_manager, "fieldValidation": attributes.write.field_validation}
    given = of_write if attributes.options is None else attributes.options
    given = given | {"dryRun": ["All"] if options.dry_run else None}
    kind = {"kind": f"{attributes.operation.title()}Options", "apiVersion": "meta.k8s.io/v1"}
    return kind | {name: value for name, value in given.items() if value not in (None, "")}
