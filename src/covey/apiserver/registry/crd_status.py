"""Computes a CustomResourceDefinition's status during the write. Upstream uses controllers for this."""

from collections.abc import Iterable

from covey.api.objects import Obj, dig, has_condition, name_of, set_condition
from covey.api.resources import Resource

CLEANUP_FINALIZER = "customresourcecleanup.apiextensions.k8s.io"


def _name_conflict(crd: Obj, served: Iterable[Resource]) -> tuple[str, str] | None:
    group, names = crd["spec"]["group"], crd["spec"]["names"]
    for other in served:
        if other.group != group or (other.id == name_of(crd) and other.custom):
            continue
        if other.plural == names["plural"]:
            return "PluralConflict", other.plural
        if other.kind == names["kind"]:
            return "KindConflict", other.kind
        if taken := set(other.short_names).intersection(names.get("shortNames", ())):
            return "ShortNamesConflict", min(taken)
    return None


def with_status(crd: Obj, served: Iterable[Resource], now: float) -> Obj:
    status, conflict = crd.get("status", {}), _name_conflict(crd, served)
    if conflict:
        wanted = [("NamesAccepted", "False", conflict[0], f'"{conflict[1]}" is already in use')]
        if not has_condition(crd, "Established"):
            wanted.append(("Established", "False", "NotAccepted", "not all names are accepted"))
    else:
        wanted = [
            ("NamesAccepted", "True", "NoConflicts", "no conflicts found"),
            ("Established", "True", "InitialNamesAccepted", "the initial names have been accepted"),
        ]
    conditions = status.get("conditions")
    for fields in wanted:
        condition = dict(zip(("type", "status", "reason", "message"), fields, strict=True))
        conditions = set_condition(conditions, condition, now)
    names = status.get("acceptedNames", {"plural": "", "kind": ""}) if conflict else crd["spec"]["names"]
    storage = [version["name"] for version in dig(crd, "spec", "versions") if version.get("storage")]
    versions = list(dict.fromkeys([*status.get("storedVersions", ()), *storage]))
    return {**crd, "status": {"conditions": conditions, "acceptedNames": names, "storedVersions": versions}}
