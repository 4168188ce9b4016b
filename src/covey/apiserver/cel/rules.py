"""A custom resource's validation rules (`x-kubernetes-validations`), as apiextensions' `cel.Validator`."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from covey.api.errors import FieldError
from covey.api.objects import Obj, is_same
from covey.api.validation.structural_schema import ABSENT, old_items
from covey.apiserver.cel.environment import CelError, check, evaluate
from covey.apiserver.cel.tokens import selected_fields, tokens_of
from covey.apiserver.cel.values import fields_of, typed

RULES = "x-kubernetes-validations"
_VARIABLES = ("self", "oldSelf")


def as_root(schema: Obj) -> Obj:
    return {**schema, "x-kubernetes-embedded-resource": True}


def compile_errors(schema: Obj, path: str, *, has_old: bool = True) -> Iterator[FieldError]:
    """`has_old` is false within a list whose items cannot be matched to the old ones."""
    for index, rule in enumerate(schema.get(RULES, ())):
        for field, problem in _rule_problems(rule, schema, has_old):
            yield FieldError.invalid(f"{path}.{RULES}[{index}].{field}", rule.get(field, ""), problem)
    for name, child in schema.get("properties", {}).items():
        yield from compile_errors(child, f"{path}.properties[{name}]", has_old=has_old)
    if isinstance(child := schema.get("additionalProperties"), dict):
        yield from compile_errors(child, f"{path}.additionalProperties", has_old=has_old)
    if isinstance(child := schema.get("items"), dict):
        is_keyed = schema.get("x-kubernetes-list-type") == "map"
        yield from compile_errors(child, f"{path}.items", has_old=has_old and is_keyed)


def _rule_problems(rule: Obj, schema: Obj, has_old: bool) -> Iterator[tuple[str, str]]:
    for field, result in (("rule", "bool"), ("messageExpression", "string")):
        if field in rule:
            try:
                check(rule[field], _VARIABLES, result)
                for fields in selected_fields(rule[field], _VARIABLES):
                    _require_fields(schema, fields)
            except CelError as error:
                yield field, str(error)
    if _is_transition(rule) and not has_old:
        yield "rule", "oldSelf cannot be used on the uncorrelatable portion of the schema"
    if rule.get("optionalOldSelf") and not _is_transition(rule):
        yield "optionalOldSelf", "may not be set if oldSelf is not used in rule"


def _require_fields(schema: Obj, fields: list[str]) -> None:
    for field in fields:
        if isinstance(each := schema.get("additionalProperties"), dict):
            schema = each
        elif "type" not in schema or each:
            return
        elif field in (known := fields_of(schema)):
            schema = known[field][1]
        else:
            raise CelError(f"compilation failed: undefined field '{field}'")


def _is_transition(rule: Obj) -> bool:
    return "oldSelf" in rule["rule"] and "oldSelf" in tokens_of(rule["rule"])


def rule_errors(
    schema: Obj, value: Any, old: Any, path: str = "", *, same: bool = False
) -> Iterator[FieldError]:
    """`old` is ABSENT where there was no such value. One that is the `same` as before may go on breaking a
    rule, which Kubernetes calls ratcheting."""
    if value is None:
        return
    old = ABSENT if old is None else old
    same = same or (old is not ABSENT and is_same(value, old))
    for rule in schema.get(RULES, ()):
        if _is_transition(rule) or not same:
            yield from _broken(rule, schema, value, old, path)
    if isinstance(value, dict):
        properties, others = schema.get("properties", {}), schema.get("additionalProperties")
        for key, item in value.items():
            if isinstance(child := properties.get(key, others), dict):
                before = old.get(key, ABSENT) if isinstance(old, dict) else ABSENT
                below = f"{path}.{key}".lstrip(".") if key in properties else f"{path}[{key}]"
                yield from rule_errors(child, item, before, below, same=same)
    elif isinstance(value, list):
        for index, (item, before) in enumerate(zip(value, old_items(schema, value, old), strict=True)):
            yield from rule_errors(schema.get("items", {}), item, before, f"{path}[{index}]", same=same)


def _broken(rule: Obj, schema: Obj, value: Any, old: Any, path: str) -> Iterator[FieldError]:
    is_transition, is_optional = _is_transition(rule), rule.get("optionalOldSelf")
    if is_transition and old is ABSENT and not is_optional:
        return

    def run(expression: str) -> Any:
        sort = "[" not in expression
        data = {"self": typed(value, schema, sort=sort), "oldSelf": None}
        if old is not ABSENT and "oldSelf" in expression:
            data["oldSelf"] = typed(old, schema, sort=sort)
        if is_optional:  # an optional cannot be passed in
            given = "optional.none()" if old is ABSENT else "optional.of(oldSelf)"
            expression = f"[dyn({given})].map(oldSelf, {expression}\n)[0]"
        return evaluate(expression, data)

    described, kind = str(rule.get("message", rule["rule"])).strip(), schema.get("type", "")
    try:
        if run(rule["rule"]) is True:
            return
    except CelError as error:
        yield FieldError.invalid(path or "<nil>", kind, f"{error} evaluating rule: {described}")
        return
    message = described if "message" in rule else f"failed rule: {described}"
    with suppress(CelError):
        computed = run(rule["messageExpression"]) if "messageExpression" in rule else ""
        if isinstance(computed, str) and computed.strip() and "\n" not in computed.strip():
            message = computed.strip()
    path = (path + re.sub(r"\['(.*?)'\]", r"[\1]", rule.get("fieldPath", ""))).lstrip(".") or "<nil>"
    match rule.get("reason"):
        case "FieldValueForbidden":
            yield FieldError.forbidden(path, message)
        case "FieldValueRequired":
            yield FieldError.required(path, message)
        case "FieldValueDuplicate":
            yield FieldError.duplicate(path, kind)
        case _:
            yield FieldError.invalid(path, kind, message)
