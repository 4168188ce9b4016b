"""OpenAPI v3 documents. `kubectl explain` reads the schemas; `kubectl apply` and helm read from the
patch operations which patch types a kind accepts, and that the server validates fields."""

from collections.abc import Iterable, Sequence
from typing import Any

from covey.api.objects import Obj
from covey.api.resources import Resource
from covey.api.schema import definition_names, definitions, schema_for
from covey.api.verbs import PatchType

_COMPONENTS = "#/components/schemas/"
_WRITE_PARAMETERS = ("dryRun", "fieldManager", "fieldValidation")
_SUBSCHEMAS = ("items", "additionalProperties", "not")
_SUBSCHEMA_LISTS = ("allOf", "anyOf", "oneOf")


def index(resources: Iterable[Resource]) -> Obj:
    paths = sorted(set(map(_group_path, resources)))
    return {"paths": {path: {"serverRelativeURL": f"/openapi/v3/{path}"} for path in paths}}


def document(resources: Sequence[Resource], path: str) -> Obj | None:
    """The document of one group version, such as `apis/apps/v1`, or None if nothing is served there."""
    served = [resource for resource in resources if _group_path(resource) == path.strip("/")]
    if not served:
        return None
    components, paths = _Components(), Obj()
    for resource in served:
        paths |= _paths(resource, components.add(resource))
    return {
        "openapi": "3.0.0",
        "info": {"title": "Kubernetes", "version": "unversioned"},
        "paths": paths,
        "components": {"schemas": components.schemas},
    }


def _group_path(resource: Resource) -> str:
    return f"apis/{resource.api_version}" if resource.group else f"api/{resource.version}"


def _group_version_kind(resource: Resource) -> Obj:
    return {"group": resource.group, "version": resource.version, "kind": resource.kind}


def _paths(resource: Resource, reference: Obj) -> Obj:
    body = {"application/json": {"schema": reference}}

    def operation(action: str, accepted: Obj | None = None) -> Obj:
        described: Obj = {
            "x-kubernetes-action": action,
            "x-kubernetes-group-version-kind": _group_version_kind(resource),
            "responses": {"200": {"description": "OK", **({"content": body} if action != "delete" else {})}},
        }
        if accepted:
            described["requestBody"] = {"content": accepted, "required": True}
            described["parameters"] = [_parameter(name, "query") for name in _WRITE_PARAMETERS]
        return described

    patches = (kind for kind in PatchType if resource.custom is None or kind is not PatchType.STRATEGIC)
    scope = [_parameter("namespace", "path")] if resource.namespaced else []
    return {
        resource.path("{namespace}"): {"parameters": scope, "post": operation("post", body)},
        resource.path("{namespace}", "{name}"): {
            "parameters": [*scope, _parameter("name", "path")],
            "get": operation("get"),
            "put": operation("put", body),
            "patch": operation("patch", {kind.value: {"schema": {}} for kind in patches}),
            "delete": operation("delete"),
        },
    }


def _parameter(name: str, location: str) -> Obj:
    return {"name": name, "in": location, "required": location == "path", "schema": {"type": "string"}}


class _Components:
    """The schemas of some kinds and all that they refer to, turned from JSON Schema into OpenAPI."""

    def __init__(self) -> None:
        self.schemas: dict[str, Obj] = {}

    def add(self, resource: Resource) -> Obj:
        if resource.custom is None:
            return self._reference(definition_names()[resource.group, resource.version, resource.kind])
        name = ".".join((*reversed(resource.group.split(".")), resource.version, resource.kind))
        extension = {"x-kubernetes-group-version-kind": [_group_version_kind(resource)]}
        self.schemas[name] = self._convert(schema_for(resource)) | extension
        return {"$ref": _COMPONENTS + name}

    def _reference(self, name: str) -> Obj:
        if name not in self.schemas:
            self.schemas[name] = {}  # Schemas may refer to themselves.
            converted = self.schemas[name] = self._convert(definitions()[name])
            if "x-kubernetes-group-version-kind" in converted:
                for field in ("apiVersion", "kind"):
                    converted["properties"][field].pop("enum", None)
            if name.endswith(".IntOrString"):
                converted["format"] = "int-or-string"
        return {"$ref": _COMPONENTS + name}

    def _convert(self, schema: Any) -> Any:
        if not isinstance(schema, dict):
            return schema
        converted = dict(schema)
        if isinstance(schema.get("type"), list):
            converted["type"] = schema["type"][0]  # The other is "null".
        if "properties" in schema:
            converted["properties"] = {name: self._convert(s) for name, s in schema["properties"].items()}
        converted |= {key: self._convert(schema[key]) for key in _SUBSCHEMAS if key in schema}
        converted |= {key: list(map(self._convert, schema[key])) for key in _SUBSCHEMA_LISTS if key in schema}
        if reference := converted.pop("$ref", None):
            # OpenAPI 3.0 ignores whatever stands beside a $ref.
            converted["allOf"] = [self._reference(reference.rpartition("/")[2])]
        return converted
