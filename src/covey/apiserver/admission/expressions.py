"""Checks that a write's CEL compiles, and that a custom object keeps its definition's rules."""

from collections.abc import Iterator
from typing import Any

from covey.api.errors import FieldError, invalid
from covey.api.objects import Obj, dig
from covey.api.resources import CRDS, Resource
from covey.apiserver.cel.process import CelProcess, LimitExceeded

_VARIABLES = ["object", "oldObject", "request", "authorizer"]
_POLICY_VARIABLES = [*_VARIABLES, "params", "namespaceObject", "variables"]


async def check_expressions(cel: CelProcess, resource: Resource, obj: Obj, old: Obj | None) -> None:
    errors: list[FieldError] = []
    try:
        if resource.custom is not None:
            schema = resource.custom["schema"]["openAPIV3Schema"]
            errors += _errors(await cel.run("run_rules", schema=schema, obj=obj, old=old))
        elif resource is CRDS:
            for schema, path in _new_schemas(obj, old):
                errors += _errors(await cel.run("compile_rules", schema=schema, path=path))
        elif found := list(_new_expressions(obj, old)):
            variables = _VARIABLES if "webhooks" in obj else _POLICY_VARIABLES
            problems = await cel.run("compile", expressions=[each[1:] for each in found], variables=variables)
            errors += (FieldError.invalid(*each[:2], p) for each, p in zip(found, problems, strict=True) if p)
    except LimitExceeded as error:
        errors.append(FieldError.invalid("<nil>", "object", str(error)))
    if errors:
        raise invalid(resource.group, resource.kind, obj["metadata"]["name"], errors)


def has_rules(schema: Any) -> bool:
    return isinstance(schema, dict) and (
        "x-kubernetes-validations" in schema
        or any(
            map(
                has_rules,
                (
                    *schema.get("properties", {}).values(),
                    schema.get("items"),
                    schema.get("additionalProperties"),
                ),
            )
        )
    )


def _errors(answer: list[list[str]]) -> list[FieldError]:
    return [FieldError(*each) for each in answer]


def _new_schemas(crd: Obj, old: Obj | None) -> Iterator[tuple[Obj, str]]:
    """A stored schema may hold a rule that an older covey accepted, and must not block other changes."""
    stored = [
        dig(version, "schema", "openAPIV3Schema") for version in dig(old, "spec", "versions", default=())
    ]
    for index, version in enumerate(crd["spec"]["versions"]):
        if (schema := version["schema"]["openAPIV3Schema"]) not in stored and has_rules(schema):
            yield schema, f"spec.versions[{index}].schema.openAPIV3Schema"


def _new_expressions(obj: Obj, old: Obj | None) -> Iterator[tuple[str, str, str]]:
    stored = {expression for _, expression, _ in _expressions(old or {})}
    return (each for each in _expressions(obj) if each[1] not in stored)


def _expressions(obj: Obj) -> Iterator[tuple[str, str, str]]:
    """The path, text and result of each expression in a webhook configuration or a policy."""
    holders = [(f"webhooks[{index}]", hook) for index, hook in enumerate(obj.get("webhooks", ()))]
    for path, holder in holders or [("spec", obj.get("spec", {}))]:
        for items, field, result in (
            ("matchConditions", "expression", "bool"),
            ("variables", "expression", "dyn"),
            ("validations", "expression", "bool"),
            ("validations", "messageExpression", "string"),
            ("auditAnnotations", "valueExpression", "dyn"),
        ):
            for index, item in enumerate(holder.get(items, ())):
                if item.get(field):
                    yield f"{path}.{items}[{index}].{field}", item[field], result
