"""Reads a server's discovery documents, like client-go's `ServerPreferredResources`."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator

from covey.api.errors import ApiError, NotFound
from covey.api.objects import Obj, dig
from covey.api.resources import BUILT_IN, Resource

log = logging.getLogger(__name__)


async def discover(fetch: Callable[[str], Awaitable[Obj]]) -> list[Resource]:
    """Every resource that can be listed and watched, in its preferred version."""

    async def fetch_resource_list(version: str) -> Obj:
        try:
            return await fetch(f"/apis/{version}")
        except ApiError as error:
            # One broken extension, or a CRD just deleted, must not hide the rest.
            if not isinstance(error, NotFound) and (error.__cause__ or error.code < 500):
                raise
            log.debug("discovering %s: %s", version, error)
            return {}

    core, groups = await asyncio.gather(fetch("/api/v1"), fetch("/apis"))
    versions = [version for group in groups.get("groups") or () for version in _preferred_first(group)]
    found: dict[str, Resource] = {}
    for document in (core, *await asyncio.gather(*map(fetch_resource_list, versions))):
        for resource in _watchable_resources(document):
            found.setdefault(resource.id, resource)
    return list(found.values())


def _preferred_first(group: Obj) -> list[str]:
    preferred = dig(group, "preferredVersion", "groupVersion")
    return sorted((entry["groupVersion"] for entry in group["versions"]), key=lambda v: v != preferred)


def _watchable_resources(document: Obj) -> Iterator[Resource]:
    group, _, version = document.get("groupVersion", "").rpartition("/")
    entries = document.get("resources") or ()
    paths = [entry["name"].partition("/") for entry in entries]
    for entry in entries:
        plural = entry["name"]
        if "/" in plural or not {"list", "watch"} <= set(entry.get("verbs") or ()):
            continue
        known = next((r for r in BUILT_IN if (r.group, r.plural) == (group, plural)), None)
        yield Resource(
            group,
            version,
            entry["kind"],
            plural,
            entry["namespaced"],
            short_names=tuple(entry.get("shortNames") or ()),
            categories=tuple(entry.get("categories") or ()),
            subresources=tuple(child for parent, _, child in paths if parent == plural and child),
            selectable=known.selectable if known else (),
            acted_on=known.acted_on if known else True,
        )
