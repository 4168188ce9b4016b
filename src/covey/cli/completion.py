"""Shell completion of names, from the running cluster."""

from contextlib import suppress

import typer


def complete_pods(ctx: typer.Context, incomplete: str) -> list[str]:
    return [name.removeprefix("pod/") for name in _names(ctx, f"pod/{incomplete}")]


def complete_objects(ctx: typer.Context, incomplete: str) -> list[str]:
    return _names(ctx, incomplete)


def _names(ctx: typer.Context, prefix: str) -> list[str]:
    from covey.api.errors import CoveyError
    from covey.api.objects import name_of
    from covey.api.resources import SERVICES
    from covey.app.connection import with_client
    from covey.app.directory import ClusterDirectory
    from covey.ops.snapshots import take_snapshot
    from covey.plan.readiness import WORKLOADS

    kinds, namespace = (*WORKLOADS, SERVICES), ctx.params.get("namespace") or "default"
    with suppress(CoveyError, OSError):
        directory = ClusterDirectory.at(ctx.params.get("dir"))
        snapshot = with_client(directory, lambda client: take_snapshot(client, kinds, namespace))
        names = (f"{kind.singular}/{name_of(obj)}" for kind in kinds for obj in snapshot.all(kind))
        return [name for name in names if name.startswith(prefix)]
    return []
