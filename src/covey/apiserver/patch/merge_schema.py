"""What a schema says about merging: which lists have keys, and which values are atomic."""

from functools import cache
from typing import Any

from covey.api.objects import Obj
from covey.api.resources import Resource
from covey.api.schema import OBJECT_META, resolve, schema_for
from covey.apiserver.patch.json_values import canonical_json

# The built-in schemas carry no defaults, and these list keys have one.
_KEY_DEFAULTS = {"protocol": "TCP", "name": ""}
_EMBEDDED = {"apiVersion": {}, "kind": {}, "metadata": {"$ref": f"#/$defs/{OBJECT_META}"}}


class MergeSchema:
    """One node of a schema. Its children are built on first use, because schemas are recursive."""

    def __init__(self, schema: Obj, built_in: bool) -> None:
        schema = {**resolve(schema), **schema}
        self._schema = schema
        self._children: dict[str | None, MergeSchema] = {}
        self.built_in = built_in
        self.fields: Obj = schema.get("properties") or {}
        if schema.get("x-kubernetes-embedded-resource"):
            self.fields = {**self.fields, **_EMBEDDED}
        is_open = schema.get("additionalProperties") or schema.get("x-kubernetes-preserve-unknown-fields")
        self.closed = bool(self.fields) and not is_open
        self.atomic_map: bool = schema.get("x-kubernetes-map-type") == "atomic"
        self.is_associative_list: bool = schema.get("x-kubernetes-list-type") in ("map", "set")
        self.keys: tuple[str, ...] = tuple(schema.get("x-kubernetes-list-map-keys") or ())
        self.patch_strategies: list[str] = str(schema.get("x-kubernetes-patch-strategy", "")).split(",")
        self.patch_key: str | None = schema.get("x-kubernetes-patch-merge-key")

    def field(self, name: str) -> "MergeSchema":
        return self._child(name, self.fields[name]) if name in self.fields else self._element_schema()

    def item(self) -> "MergeSchema":
        return self._element_schema()

    def is_granular(self, value: Any) -> bool:
        """Whether parts of `value` can have different owners, as opposed to its being atomic."""
        if isinstance(value, dict):
            return not self.atomic_map
        return self.is_associative_list and isinstance(value, list)

    def path_element_of(self, item: Any) -> str:
        """The path element by which managedFields names an item of this list."""
        if not self.keys or not isinstance(item, dict):
            return f"v:{canonical_json(item)}"
        found = {key: item.get(key, self._key_default(key)) for key in self.keys}
        return f"k:{canonical_json({key: value for key, value in found.items() if value is not None})}"

    def _key_default(self, key: str) -> Any:
        return _KEY_DEFAULTS.get(key) if self.built_in else self.item().field(key)._schema.get("default")

    def _element_schema(self) -> "MergeSchema":
        return self._child(None, self._schema.get("items") or self._schema.get("additionalProperties"))

    def _child(self, name: str | None, schema: Any) -> "MergeSchema":
        if (child := self._children.get(name)) is None:
            child = MergeSchema(schema, self.built_in) if isinstance(schema, dict) else SCHEMALESS
            self._children[name] = child
        return child


SCHEMALESS = MergeSchema({}, built_in=False)
_custom: dict[Resource, tuple[Obj, MergeSchema]] = {}
_MAX_CUSTOM_SCHEMAS = 256


def merge_schema_of(resource: Resource) -> MergeSchema:
    if resource.custom is None:
        return _built_in(resource)
    known = _custom.get(resource)
    if known is None or known[0] is not resource.custom:  # Resources compare equal across a CRD's edits.
        if len(_custom) >= _MAX_CUSTOM_SCHEMAS:
            _custom.clear()
        known = _custom[resource] = resource.custom, MergeSchema(schema_for(resource), built_in=False)
    return known[1]


@cache
def _built_in(resource: Resource) -> MergeSchema:
    try:
        return MergeSchema(schema_for(resource), built_in=True)
    except KeyError:  # A Resource that only addresses a custom kind.
        return MergeSchema({"properties": _EMBEDDED, "additionalProperties": True}, built_in=False)
