"""What RBAC rules and subjects mean. Pure."""

from collections.abc import Iterator, Sequence
from itertools import product

from covey.api.objects import Obj, dig, labels_of, name_of
from covey.api.selectors import Selector
from covey.apiserver.auth.tokens import User
from covey.apiserver.request_info import Call


def _lists(rule: Obj, field: str, value: str) -> bool:
    values = rule.get(field, ())
    return value in values or "*" in values


def allows(rule: Obj, call: Call) -> bool:
    if not _lists(rule, "verbs", call.verb):
        return False
    if not call.plural:
        return any(
            call.path == url or (url.endswith("*") and call.path.startswith(url.rstrip("*")))
            for url in rule.get("nonResourceURLs", ())
        )
    any_parent = bool(call.subresource) and f"*/{call.subresource}" in rule.get("resources", ())
    return (
        _lists(rule, "apiGroups", call.group)
        and (any_parent or _lists(rule, "resources", call.resource))
        and (not rule.get("resourceNames") or call.name in rule["resourceNames"])
    )


def calls_granted(rule: Obj) -> Iterator[Call]:
    """The rule as single calls. A `*` stays a `*`, which only another `*` allows."""
    verbs, names = rule.get("verbs", ()), rule.get("resourceNames") or ("",)
    for verb, group, resource, name in product(
        verbs, rule.get("apiGroups", ()), rule.get("resources", ()), names
    ):
        plural, _, subresource = resource.partition("/")
        yield Call(verb, group, plural=plural, name=name, subresource=subresource)
    for verb, url in product(verbs, rule.get("nonResourceURLs", ())):
        yield Call(verb, path=url)


def applies_to(binding: Obj, user: User) -> bool:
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
