"""Completes object names in the shell, by listing them from the running cluster."""

from contextlib import suppress

import typer

_WORKLOADS = ("statefulset", "leaderworkerset", "disaggregatedset", "deployment", "job")


def complete_pods(ctx: typer.Context, incomplete: str) -> list[str]:
    return _complete(ctx, incomplete, "pod")


def complete_nodes(ctx: typer.Context, incomplete: str) -> list[str]:
    return _complete(ctx, incomplete, "node")


def complete_services(ctx: typer.Context, incomplete: str) -> list[str]:
    return _complete(ctx, incomplete, "service")


def complete_log_sources(ctx: typer.Context, incomplete: str) -> list[str]:
    return _complete(ctx, incomplete, "pod", *_WORKLOADS)


def complete_objects(ctx: typer.Context, incomplete: str) -> list[str]:
    return _complete(ctx, incomplete, "pod", *_WORKLOADS, "service")


def _complete(ctx: typer.Context, incomplete: str, default_kind: str, *others: str) -> list[str]:
    """List bare names of `default_kind` and KIND/NAME of the others, or only the kind that is typed."""
    from covey.api.errors import CoveyError
    from covey.api.objects import name_of
    from covey.api.selectors import Scope
    from covey.client.http import HttpClient
    from covey.embedded.connection import with_client
    from covey.embedded.directory import ClusterDirectory
    from covey.ops.lookup import find_resource

    typed, slash, _ = incomplete.partition("/")
    prefixes = {typed: f"{typed}/"} if slash else {default_kind: "", **{kind: f"{kind}/" for kind in others}}
    namespace = ctx.params.get("namespace") or "default"

    async def names(client: HttpClient) -> list[str]:
        found: list[str] = []
        for kind, prefix in prefixes.items():
            resource = await find_resource(client, kind)
            listing = await client.list(resource, Scope.parse(namespace if resource.namespaced else "", ""))
            found += (prefix + name_of(obj) for obj in listing.items)
        return [name for name in found if name.startswith(incomplete)]

    with suppress(CoveyError, OSError):
        return with_client(ClusterDirectory.at(ctx.params.get("dir")), names)
    return []
