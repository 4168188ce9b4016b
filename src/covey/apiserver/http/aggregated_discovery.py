"""Adds the APIs of APIServices to the discovery documents, in place of covey's own of the same version."""

from collections.abc import Mapping

from covey.api.objects import Obj
from covey.apiserver.registry.served_resources import version_rank

#: By group and version: an APIResourceList, or None while that API is unavailable.
Listings = Mapping[tuple[str, str], Obj | None]


def with_legacy_groups(groups: list[Obj], listings: Listings) -> list[Obj]:
    """`groups` are the APIGroups of covey's own resources."""
    versions = {group["name"]: {each["version"] for each in group["versions"]} for group in groups}
    for name, version in listings:
        versions.setdefault(name, set()).add(version)
    merged = {
        name: [
            {"groupVersion": f"{name}/{each}", "version": each} for each in sorted(found, key=version_rank)
        ]
        for name, found in versions.items()
    }
    return [{"name": name, "versions": each, "preferredVersion": each[0]} for name, each in merged.items()]


def with_aggregated_groups(items: list[Obj], listings: Listings) -> list[Obj]:
    """`items` are the APIGroupDiscoveries of covey's own resources."""
    groups = {
        item["metadata"]["name"]: {each["version"]: each for each in item["versions"]} for item in items
    }
    for (name, version), listing in listings.items():
        entries = listing["resources"] if listing else []
        groups.setdefault(name, {})[version] = {
            "version": version,
            "resources": [
                _resource(each, entries, name, version) for each in entries if "/" not in each["name"]
            ],
            "freshness": "Current" if listing else "Stale",
        }
    return [
        {"metadata": {"name": name}, "versions": [found[each] for each in sorted(found, key=version_rank)]}
        for name, found in groups.items()
    ]


def _resource(entry: Obj, entries: list[Obj], group: str, version: str) -> Obj:
    def described(each: Obj) -> Obj:
        kind = {
            "group": each.get("group", group),
            "version": each.get("version", version),
            "kind": each.get("kind", ""),
        }
        return {"responseKind": kind, "verbs": each.get("verbs", [])}

    prefix = f"{entry['name']}/"
    return {
        "resource": entry["name"],
        "scope": "Namespaced" if entry.get("namespaced") else "Cluster",
        "singularResource": entry.get("singularName", ""),
        **described(entry),
        **{field: entry[field] for field in ("shortNames", "categories") if field in entry},
        "subresources": [
            {"subresource": each["name"].removeprefix(prefix), **described(each)}
            for each in entries
            if each["name"].startswith(prefix)
        ],
    }
