"""Builds the parts of the OpenAPI schemas in covey's own CustomResourceDefinitions."""

from typing import Any

from covey.api.objects import Obj


def struct(description: str, properties: Obj, *rules: tuple[str, str], **keywords: Any) -> Obj:
    """Each rule is a CEL expression and its message."""
    schema = {"type": "object", "description": description, "properties": properties, **keywords}
    validations = [{"rule": rule, "message": message} for rule, message in rules]
    return {**schema, "x-kubernetes-validations": validations} if rules else schema


def count(description: str, **keywords: Any) -> Obj:
    return {"type": "integer", "format": "int32", "description": description, "minimum": 0, **keywords}


def choice(description: str, default: str, *others: str) -> Obj:
    return {"type": "string", "description": description, "default": default, "enum": [default, *others]}


def list_by(key: str, items: Obj, **keywords: Any) -> Obj:
    keyed = {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": [key]}
    return {"type": "array", "items": items, **keyed, **keywords}


CONDITIONS = list_by(
    "type",
    struct(
        "One aspect of the current state.",
        {
            **{name: {"type": "string"} for name in ("type", "reason", "message")},
            "status": {"type": "string", "enum": ["True", "False", "Unknown"]},
            "lastTransitionTime": {"type": "string", "format": "date-time"},
            "observedGeneration": {"type": "integer", "format": "int64"},
        },
        required=["type", "status"],
    ),
)
OBSERVED_GENERATION = count("The generation that this status describes.", format="int64")
