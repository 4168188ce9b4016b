"""Validates CustomResourceDefinition objects."""

import re
from collections.abc import Iterator

from covey.api.crds import keeps_its_spec, preinstalled_crds
from covey.api.decoding.field_path import DecodeError, Path
from covey.api.kinds.loader import Validation
from covey.api.objects import Obj, annotations_of, dig, name_of
from covey.api.resources import BUILT_IN
from covey.api.validation.admission_registration import validate_client_config, validate_review_versions
from covey.api.validation.formats import dns1035_label_problem
from covey.api.validation.metadata import subdomain_problem
from covey.api.validation.patterns import pattern_error
from covey.api.validation.report import Report, items_with_paths
from covey.api.validation.structural_schema import StructuralSchema

_TYPES = ("array", "boolean", "integer", "number", "object", "string")
_UNSUPPORTED_KEYWORDS = (
    "$ref",
    "$schema",
    "id",
    "additionalItems",
    "definitions",
    "dependencies",
    "patternProperties",
)
_RULE_REASONS = tuple(f"FieldValue{each}" for each in ("Duplicate", "Forbidden", "Invalid", "Required"))
_APPROVAL = "api-approved.kubernetes.io"
_JUNCTORS = ("allOf", "anyOf", "oneOf")
_SIMPLE_PATH = re.compile(r"(\.[^.\[\]]+)+")


def validate_crd(crd: Obj, old: Obj | None, report: Report) -> None:
    spec = crd["spec"]
    _validate_names(crd, report)
    report.check_enum(spec, "scope", "spec", ("Cluster", "Namespaced"))
    if spec.get("preserveUnknownFields"):
        detail = "cannot set to true, set x-kubernetes-preserve-unknown-fields to true in the schema instead"
        report.invalid("spec.preserveUnknownFields", True, detail)
    if sum(version["storage"] for version in spec["versions"]) != 1:
        names = [version["name"] for version in spec["versions"]]
        report.invalid("spec.versions", names, "must have exactly one version marked as storage version")
    report.check_enum(spec["conversion"], "strategy", "spec.conversion", ("None", "Webhook"))
    if spec["conversion"] != dig(old, "spec", "conversion"):
        _validate_conversion(spec["conversion"], report)
    own = next((known for known in preinstalled_crds() if name_of(known) == name_of(crd)), None)
    seen: set[str] = set()
    for version, path in items_with_paths(spec, "versions", "spec"):
        report.check_unique(seen, version["name"], f"{path}.name")
        _validate_version(version, path, report)
        _validate_patterns(
            version, path, report, is_stored=version in dig(old, "spec", "versions", default=())
        )
    if old is None:
        return
    report.check_immutable(spec, old["spec"], "scope", "spec")
    report.check_immutable(spec["names"], old["spec"]["names"], "kind", "spec.names")
    if own and spec["versions"] != old["spec"]["versions"] and spec["versions"] != own["spec"]["versions"]:
        report.forbidden("spec.versions", "this definition is built into covey, whose controllers rely on it")
    if keeps_its_spec(crd):
        report.warn("spec", "this definition is built into covey, which keeps its own")


def _validate_conversion(conversion: Obj, report: Report) -> None:
    webhook, path = conversion.get("webhook", {}), "spec.conversion.webhookClientConfig"
    if conversion["strategy"] != "Webhook":
        if "clientConfig" in webhook:
            report.forbidden(path, "should not be set when strategy is not set to Webhook")
        return
    if "clientConfig" in webhook:
        validate_client_config(webhook["clientConfig"], path, report)
    else:
        report.required(path, "required when strategy is set to Webhook")
    validate_review_versions(webhook, "conversionReviewVersions", "spec.conversion", report)


def _validate_names(crd: Obj, report: Report) -> None:
    group, names = crd["spec"]["group"], crd["spec"]["names"]
    report.check_required(crd["spec"], "group", "spec", subdomain_problem)
    if group and "." not in group:
        report.invalid("spec.group", group, "should be a domain with at least one dot")
    if name_of(crd) != f"{names['plural']}.{group}":
        report.invalid("metadata.name", name_of(crd), 'must be spec.names.plural+"."+spec.group')
    if f".{group}".endswith((".k8s.io", ".kubernetes.io")) and _APPROVAL not in annotations_of(crd):
        report.required(
            f"metadata.annotations[{_APPROVAL}]", "protected groups must have approval annotation"
        )
    if any(resource.id == name_of(crd) for resource in BUILT_IN):
        report.invalid("metadata.name", name_of(crd), "is a built-in resource")
    report.check_required(names, "plural", "spec.names", dns1035_label_problem)
    report.check_optional(names, "singular", "spec.names", dns1035_label_problem)
    for field in ("kind", "listKind"):
        report.check_required(names, field, "spec.names", lambda kind: dns1035_label_problem(kind.lower()))
    for field in ("shortNames", "categories"):
        for name, path in items_with_paths(names, field, "spec.names"):
            report.check_syntax(path, name, dns1035_label_problem)


def _validate_version(version: Obj, path: str, report: Report) -> None:
    report.check_syntax(f"{path}.name", version["name"], dns1035_label_problem)
    for column, column_path in items_with_paths(version, "additionalPrinterColumns", path):
        report.check_required(column, "name", column_path)
        report.check_enum(column, "type", column_path, ("boolean", "date", "integer", "number", "string"))
        report.check_required(
            column, "jsonPath", column_path, lambda text: None if text[0] == "." else "must start with a dot"
        )
    for field, field_path in items_with_paths(version, "selectableFields", path):
        report.check_required(field, "jsonPath", field_path, lambda text: _path_problem(text, "."))
    if scale := dig(version, "subresources", "scale"):
        scale_path = f"{path}.subresources.scale"
        report.check_required(
            scale, "specReplicasPath", scale_path, lambda text: _path_problem(text, ".spec.")
        )
        report.check_required(
            scale, "statusReplicasPath", scale_path, lambda text: _path_problem(text, ".status.")
        )
        report.check_optional(scale, "labelSelectorPath", scale_path, lambda text: _path_problem(text, "."))
    schema, path = dig(version, "schema", "openAPIV3Schema"), f"{path}.schema.openAPIV3Schema"
    if schema is None:
        report.required(path, "schemas are required")
    else:
        _validate_schema(schema, path, report)


def _path_problem(text: str, prefix: str) -> str | None:
    is_valid = _SIMPLE_PATH.fullmatch(text) and text.startswith(prefix)
    return None if is_valid else f"should be a json path that starts with {prefix} and has no brackets"


def _nodes(schema: Obj, path: str, is_structural: bool = True) -> Iterator[tuple[Obj, str, bool]]:
    """Yields each node, its path and whether it needs a type. Those under anyOf and the like do not."""
    yield schema, path, is_structural
    for name, child in schema.get("properties", {}).items():
        yield from _nodes(child, f"{path}.properties[{name}]", is_structural)
    for keyword in ("items", "additionalProperties", "not"):
        if isinstance(schema.get(keyword), dict):
            yield from _nodes(schema[keyword], f"{path}.{keyword}", is_structural and keyword != "not")
    for keyword in _JUNCTORS:
        for child, child_path in items_with_paths(schema, keyword, path):
            yield from _nodes(child, child_path, False)


def _validate_schema(root: Obj, root_path: str, report: Report) -> None:
    if root.get("type", "object") != "object":
        report.invalid(f"{root_path}.type", root["type"], "must be object at the root")
    nodes = list(_nodes(root, root_path))
    for node, path, is_structural in nodes:
        _validate_node(node, path, report)
        is_untyped = node.get("x-kubernetes-int-or-string") or node.get(
            "x-kubernetes-preserve-unknown-fields"
        )
        if is_structural and "type" not in node and not is_untyped:
            report.required(f"{path}.type", "must not be empty for specified fields")
    for node, path, _ in () if report.errors else nodes:
        if "default" in node and not _is_valid_default(node):
            report.invalid(f"{path}.default", node["default"], "must be valid for its own schema")


def _validate_node(node: Obj, path: str, report: Report) -> None:
    report.check_enum(node, "type", path, _TYPES)
    report.check_enum(node, "x-kubernetes-list-type", path, ("atomic", "set", "map"))
    report.check_enum(node, "x-kubernetes-map-type", path, ("atomic", "granular"))
    for keyword in _UNSUPPORTED_KEYWORDS:
        if keyword in node:
            report.forbidden(f"{path}.{keyword}", f"{keyword} is not supported")
    for rule, rule_path in items_with_paths(node, "x-kubernetes-validations", path):
        report.check_required(rule, "rule", rule_path)
        report.check_enum(rule, "reason", rule_path, _RULE_REASONS)
    if node.get("uniqueItems"):
        report.forbidden(
            f"{path}.uniqueItems", "uniqueItems cannot be set to true; use x-kubernetes-list-type"
        )
    if node.get("type") == "array" and "items" not in node:
        report.required(f"{path}.items", "must be specified")
    if "properties" in node and node.get("additionalProperties", True) is not True:
        report.forbidden(
            f"{path}.additionalProperties", "additionalProperties and properties are mutual exclusive"
        )
    if node.get("x-kubernetes-list-type") == "map":
        report.check_required(node, "x-kubernetes-list-map-keys", path)
        if dig(node, "items", "type") != "object":
            report.invalid(
                f"{path}.items.type", dig(node, "items", "type"), "must be object in a list of type map"
            )


def _validate_patterns(version: Obj, version_path: str, report: Report, *, is_stored: bool) -> None:
    """A stored version may hold a pattern that an older covey accepted, and must not block other changes."""
    schema = dig(version, "schema", "openAPIV3Schema", default={})
    for node, path, _ in _nodes(schema, f"{version_path}.schema.openAPIV3Schema"):
        if "pattern" not in node or (error := pattern_error(node["pattern"])) is None:
            continue
        if is_stored or error.is_too_large:
            report.warn(f"{path}.pattern", f"covey will not enforce this regular expression: {error}")
        else:
            detail = f"must be a valid regular expression, but isn't: {error}"
            report.invalid(f"{path}.pattern", node["pattern"], detail)


def _is_valid_default(node: Obj) -> bool:
    compiled = StructuralSchema(node)
    unknown: list[Path] = []
    try:
        return not compiled.errors(compiled.normalize(node["default"], None, unknown)) and not unknown
    except DecodeError:
        return False


VALIDATION = Validation(validate_crd)
