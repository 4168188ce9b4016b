"""Finds the rules of a kind in its folder, and imports them on first use.

The folder is the kind's name in lower case. It may hold any of these modules, each with one constant:

    defaults.py     DEFAULTS     type name -> a function that sets that type's defaults in place
    validation.py   VALIDATION   a `Validation`
    strategy.py     STRATEGY     a `Strategy`
    columns.py      COLUMNS      the list of `Column` that `kubectl get` prints

A kind without a folder is decoded by its schema, has its metadata validated, and is stored.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from covey.api.decoding.field_path import Path
from covey.api.name_syntax import dns_subdomain_problem
from covey.api.objects import Obj
from covey.api.resources import BUILT_IN, PREINSTALLED_IDS, Resource

if TYPE_CHECKING:
    from covey.api.columns import Column
    from covey.api.validation.report import Report


@dataclass(frozen=True, slots=True)
class Validation:
    """How a kind is validated, beyond the rules for all metadata."""

    #: Takes the object, the one that it replaces (None on create), and a report to add errors to.
    validate: "Callable[[Obj, Obj | None, Report], None] | None" = None
    #: Returns what is wrong with a name, or None.
    name: Callable[[str], str | None] = dns_subdomain_problem
    #: Validates the status in a write to the `status` subresource.
    status: "Callable[[Obj, Report], None] | None" = None
    #: For a kind that a CustomResourceDefinition serves: prunes what its schema leaves open.
    normalize: Callable[[Obj, list[Path]], Obj] | None = None
    #: For such a kind: defaults that a schema cannot express. It runs before the schema is checked.
    default: Callable[[Obj], Obj] = lambda obj: obj


@dataclass(frozen=True, slots=True)
class Strategy:
    """What the server sets on a write, as upstream's RESTCreateStrategy and RESTUpdateStrategy."""

    initial_status: Obj = field(default_factory=dict)
    keeps_status_on_create: bool = False
    #: A field of the metadata whose change raises the generation, as a change of the spec does.
    generation_metadata: str = ""
    #: These return the object to store, and do not change their arguments.
    prepare_for_create: Callable[[Obj], Obj] = lambda new: new
    prepare_for_update: Callable[[Obj, Obj], Obj] = lambda new, old: new
    prepare_for_status_update: Callable[[Obj, Obj], Obj] = lambda new, old: new


_DEFAULT_VALIDATION, _DEFAULT_STRATEGY = Validation(), Strategy()


def validation_of(resource: Resource) -> Validation:
    return _rules_of(resource, "validation") or _DEFAULT_VALIDATION


def strategy_of(resource: Resource) -> Strategy:
    return _rules_of(resource, "strategy") or _DEFAULT_STRATEGY


def columns_of(resource: Resource) -> "list[Column]":
    return _rules_of(resource, "columns") or []


def defaults_of(type_name: str) -> Callable[[Obj], None] | None:
    """Returns the function that sets the defaults of a type such as `io.k8s.api.core.v1.Probe`.

    Kinds share types, so this looks in the folder of every kind in the type's API group.
    """
    return _group_defaults(type_name.split(".")[-3]).get(type_name.removeprefix("io.k8s."))


@cache
def _group_defaults(group: str) -> dict[str, Callable[[Obj], None]]:
    defaults: dict[str, Callable[[Obj], None]] = {}
    for resource in BUILT_IN:
        if (resource.group.partition(".")[0] or "core") == group:
            defaults |= _rules_of(resource, "defaults") or {}
    return defaults


def _rules_of(resource: Resource, module: str) -> Any:
    # A user's custom kind may have the same name as a built-in one.
    if resource.custom is not None and resource.id not in PREINSTALLED_IDS:
        return None
    return _load(resource.kind, module)


@cache
def _load(kind: str, module: str) -> Any:
    package = f"covey.api.kinds.{kind.lower()}"
    if find_spec(package) is None or find_spec(f"{package}.{module}") is None:
        return None
    return getattr(import_module(f"{package}.{module}"), module.upper())
