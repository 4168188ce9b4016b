"""Validates names, labels, annotations, owner references, finalizers and label selectors."""

from functools import lru_cache

from covey.api.name_syntax import (
    dns_label_problem,
    dns_subdomain_problem,
    label_key_problem,
    label_value_problem,
)
from covey.api.objects import Obj
from covey.api.selectors import Selector
from covey.api.validation.report import Report, Syntax, items_with_paths

MAX_ANNOTATION_BYTES = 256 * 1024


def _cached(syntax: Syntax) -> Syntax:
    """Caches the results for short strings, because the same keys and values recur on every pod."""
    cached = lru_cache(maxsize=1024)(syntax)
    return lambda text: cached(text) if len(text) < 128 else syntax(text)


def _dns_label_problem(name: str) -> str | None:
    return (
        "must not contain dots"
        if "." in name and not dns_subdomain_problem(name)
        else dns_label_problem(name)
    )


key_problem = _cached(label_key_problem)
value_problem = _cached(label_value_problem)
label_name_problem = _cached(_dns_label_problem)
subdomain_problem = _cached(dns_subdomain_problem)


def validate_labels(labels: dict[str, str], path: str, report: Report) -> None:
    for key, value in labels.items():
        if problem := key_problem(key):
            report.invalid(path, key, problem)
        if problem := value_problem(value):
            report.invalid(path, value, problem)


def validate_labels_and_annotations(meta: Obj, path: str, report: Report) -> None:
    validate_labels(meta.get("labels", {}), f"{path}.labels", report)
    size = 0
    for key, value in meta.get("annotations", {}).items():
        if problem := key_problem(key.lower()):
            report.invalid(f"{path}.annotations", key, problem)
        size += len(key) + len(value.encode())
    if size > MAX_ANNOTATION_BYTES:
        report.too_long(f"{path}.annotations", MAX_ANNOTATION_BYTES)


def validate_metadata(meta: Obj, old: Obj | None, name_syntax: Syntax, report: Report) -> None:
    if old is None:
        if meta.get("name"):
            report.check_syntax("metadata.name", meta["name"], name_syntax)
        else:
            report.required("metadata.name", "name or generateName is required")
        if meta.get("namespace"):
            report.check_syntax("metadata.namespace", meta["namespace"], label_name_problem)
    validate_labels_and_annotations(meta, "metadata", report)
    _validate_owners(meta, report)
    if "finalizers" in meta:
        _validate_finalizers(meta["finalizers"], old, report)


def _validate_owners(meta: Obj, report: Report) -> None:
    controllers = 0
    for owner, path in items_with_paths(meta, "ownerReferences", "metadata"):
        for field in ("apiVersion", "kind", "name", "uid"):
            report.check_required(owner, field, path)
        controllers += owner.get("controller", False)
    if controllers > 1:
        detail = "Only one reference can have Controller set to true"
        report.invalid("metadata.ownerReferences", meta["ownerReferences"], detail)


def _validate_finalizers(finalizers: list[str], old: Obj | None, report: Report) -> None:
    path = "metadata.finalizers"
    for finalizer in finalizers:
        report.check_syntax(path, finalizer, key_problem)
    if "orphan" in finalizers and "foregroundDeletion" in finalizers:
        report.invalid(path, finalizers, "finalizer orphan and foregroundDeletion cannot be both set")
    if old and "deletionTimestamp" in old and (added := set(finalizers) - set(old.get("finalizers", ()))):
        detail = "no new finalizers can be added if the object is being deleted, found new finalizers"
        report.forbidden(path, f"{detail} {sorted(added)}")


def validate_finalizer_domains(meta: Obj, report: Report) -> None:
    """Requires finalizers to be standard or to have a domain. Kubernetes does so only for core kinds."""
    for finalizer, path in items_with_paths(meta, "finalizers", "metadata"):
        if "/" not in finalizer and finalizer not in ("kubernetes", "orphan", "foregroundDeletion"):
            report.invalid(
                path, finalizer, "name is neither a standard finalizer name nor is it fully qualified"
            )


def validate_requirement(term: Obj, path: str, report: Report, *, ordering: bool = False) -> None:
    """Validates one entry of `matchExpressions`. `ordering` allows Gt and Lt, for node selectors."""
    operator, values = term["operator"], term.get("values", ())
    report.check_syntax(f"{path}.key", term["key"], key_problem)
    for value, value_path in items_with_paths(term, "values", path):
        report.check_syntax(value_path, value, value_problem)
    if operator in ("In", "NotIn"):
        if not values:
            report.required(f"{path}.values", "must be specified when `operator` is 'In' or 'NotIn'")
    elif operator in ("Exists", "DoesNotExist"):
        if values:
            detail = "may not be specified when `operator` is 'Exists' or 'DoesNotExist'"
            report.forbidden(f"{path}.values", detail)
    elif ordering and operator in ("Gt", "Lt"):
        if len(values) != 1:
            report.required(
                f"{path}.values", "must be specified single value when `operator` is 'Lt' or 'Gt'"
            )
    else:
        report.invalid(f"{path}.operator", operator, "not a valid selector operator")


def validate_selector(selector: Obj, path: str, report: Report) -> None:
    validate_labels(selector.get("matchLabels", {}), f"{path}.matchLabels", report)
    for term, term_path in items_with_paths(selector, "matchExpressions", path):
        validate_requirement(term, term_path, report)


def validate_template_selector(spec: Obj, noun: str, report: Report) -> None:
    """Requires a workload's selector to match the labels of its pod template."""
    before = len(report.errors)
    validate_selector(spec.get("selector", {}), "spec.selector", report)
    labels = spec["template"]["metadata"].get("labels", {})
    if "selector" not in spec:
        report.required("spec.selector")
    elif not spec["selector"]:
        report.invalid("spec.selector", {}, f"empty selector is invalid for {noun}")
    elif len(report.errors) == before and not Selector.from_spec(spec["selector"]).matches(labels):
        report.invalid("spec.template.metadata.labels", labels, "`selector` does not match template `labels`")
