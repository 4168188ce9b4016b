"""Reads request bodies that are never stored, such as DeleteOptions, and checks their fields' types."""

from typing import Any, TypeVar

from covey.api.errors import BadRequest, FieldError, Invalid, invalid
from covey.api.verbs import Propagation
from covey.apiserver.registry.deletion import DeleteOptions

_T = TypeVar("_T")
_TYPE_NAMES: dict[type, str] = {
    str: "a string",
    int: "an integer",
    bool: "a boolean",
    list: "a list",
    dict: "an object",
}


def field_of(body: Any, path: str, kind: type[_T]) -> _T | None:
    """The value at a dotted path, or None if it is absent. Raises BadRequest if it is not a `kind`."""
    value, walked = body, "the body"
    for step in path.split("."):
        if not isinstance(value, dict):
            raise BadRequest(f"{walked} must be an object")
        value, walked = value.get(step), step
        if value is None:
            return None
    if type(value) is not kind:
        raise BadRequest(f"{path} must be {_TYPE_NAMES[kind]}")
    return value


def strings_of(body: Any, path: str) -> list[str]:
    values = field_of(body, path, list) or []
    if not all(isinstance(value, str) for value in values):
        raise BadRequest(f"{path} must be a list of strings")
    return values


def invalid_option(problem: FieldError) -> Invalid:
    return invalid("meta.k8s.io", "Options", "", [problem])


def invalid_list_option(field: str, detail: str) -> Invalid:
    return invalid("meta.k8s.io", "ListOptions", "", [FieldError.forbidden(field, detail)])


def is_dry_run(values: list[str]) -> bool:
    if unknown := [value for value in values if value != "All"]:
        raise invalid_option(FieldError.unsupported("dryRun", unknown, ("All",)))
    return bool(values)


def parse_delete_options(body: Any) -> DeleteOptions:
    """Parse and validate a DeleteOptions body."""
    policy, orphan = field_of(body, "propagationPolicy", str), field_of(body, "orphanDependents", bool)
    if policy is not None and orphan is not None:
        raise invalid_option(
            FieldError.invalid("propagationPolicy", policy, "cannot be set with orphanDependents")
        )
    if orphan is not None:
        policy = Propagation.ORPHAN if orphan else Propagation.BACKGROUND
    if policy is not None and policy not in tuple(Propagation):
        raise invalid_option(FieldError.unsupported("propagationPolicy", policy, tuple(Propagation)))
    return DeleteOptions(
        if_uid=field_of(body, "preconditions.uid", str),
        if_resource_version=field_of(body, "preconditions.resourceVersion", str),
        grace=field_of(body, "gracePeriodSeconds", int),
        propagation=None if policy is None else Propagation(policy),
        dry_run=is_dry_run(strings_of(body, "dryRun")),
    )
