"""Matches RBAC rules against requests and bindings against users, and aggregates ClusterRoles."""

from collections.abc import Iterator, Sequence
from itertools import product

from covey.api.objects import Obj, dig, labels_of, name_of
from covey.api.selectors import Selector
from covey.apiserver.auth.user import UserInfo
from covey.apiserver.request_info import RequestInfo


def _field_matches(rule: Obj, field: str, value: str) -> bool:
    values = rule.get(field, ())
    return value in values or "*" in values


def rule_allows(rule: Obj, info: RequestInfo) -> bool:
    """Whether a PolicyRule allows the request, like upstream's `RuleAllows`."""
    if not _field_matches(rule, "verbs", info.verb):
        return False
    if not info.plural:
        return any(
            info.path == url or (url.endswith("*") and info.path.startswith(url.rstrip("*")))
            for url in rule.get("nonResourceURLs", ())
        )
    any_parent = bool(info.subresource) and f"*/{info.subresource}" in rule.get("resources", ())
    return (
        _field_matches(rule, "apiGroups", info.group)
        and (any_parent or _field_matches(rule, "resources", info.resource))
        and (not rule.get("resourceNames") or info.name in rule["resourceNames"])
    )


def requests_granted(rule: Obj) -> Iterator[RequestInfo]:
    """Break a rule down into single requests. A `*` stays a `*`, which only another `*` allows."""
    verbs, names = rule.get("verbs", ()), rule.get("resourceNames") or ("",)
    for verb, group, resource, name in product(
        verbs, rule.get("apiGroups", ()), rule.get("resources", ()), names
    ):
        plural, _, subresource = resource.partition("/")
        yield RequestInfo(verb, group, plural=plural, name=name, subresource=subresource)
    for verb, url in product(verbs, rule.get("nonResourceURLs", ())):
        yield RequestInfo(verb, path=url)


def applies_to(binding: Obj, user: UserInfo) -> bool:
    """Whether the user is among the binding's subjects."""
    for subject in binding.get("subjects", ()):
        kind, name = subject.get("kind"), subject.get("name")
        if kind == "ServiceAccount":
            namespace = subject.get("namespace") or binding["metadata"].get("namespace")
            kind, name = "User", f"system:serviceaccount:{namespace}:{name}"
        if (kind == "User" and name == user.name) or (kind == "Group" and name in user.groups):
            return True
    return False


def aggregated_rules(role: Obj, roles: Sequence[Obj]) -> list[Obj]:
    """The rules of the ClusterRoles that `role` selects, directly or through other aggregates."""
    rules: list[Obj] = []
    reached, seen = [role], {name_of(role)}
    for current in reached:
        if "aggregationRule" not in current:
            rules += [rule for rule in current.get("rules") or () if rule not in rules]
        for spec in dig(current, "aggregationRule", "clusterRoleSelectors", default=()):
            selector = Selector.from_spec(spec)
            found = [r for r in roles if name_of(r) not in seen and selector.matches(labels_of(r))]
            seen.update(map(name_of, found))
            reached += sorted(found, key=name_of)
    return rules
