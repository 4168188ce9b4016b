"""The flags with which `covey up` and `covey run` configure a cluster."""

from typing import Annotated, Any

import typer

from covey.embedded.settings import parse_entrypoint_rule, parse_image_rule

Nodes = Annotated[int | None, typer.Option(metavar="N", help="Virtual nodes.  [default: 3]")]
Zones = Annotated[int | None, typer.Option(metavar="Z", help="Zones to spread the nodes over.  [default: 3]")]
Images = Annotated[
    list[str] | None,
    typer.Option("--image", metavar="GLOB=TARGET", help="Run matching images as another image, or as host."),
]
Entrypoints = Annotated[
    list[str] | None,
    typer.Option("--entrypoint", metavar="GLOB=COMMAND", help="The entry point of images that run as host."),
]
Offline = Annotated[bool | None, typer.Option(help="No egress, no DNS forwarding, pulls from loopback only.")]
Simulate = Annotated[bool | None, typer.Option(help="Run nothing: pods get an IP and turn Ready.")]
FastProbes = Annotated[bool | None, typer.Option(help="Cap readiness and startup delays and periods.")]
DiskFaults = Annotated[bool | None, typer.Option(help="Let claims lose unsynced writes, fill up and fail.")]
Snapshot = Annotated[
    str | None,
    typer.Option("--from", metavar="PATH", help="Start as a copy of this snapshot, with its flags."),
]
Strict = Annotated[bool | None, typer.Option(help="Take none of the short cuts that make covey quick.")]
ClockFaults = Annotated[bool | None, typer.Option(help="Let pods' wall clocks be moved.")]
Webhooks = Annotated[bool | None, typer.Option(help="Call admission and conversion webhooks.  [default: on]")]
NetworkPolicy = Annotated[bool | None, typer.Option(help="Enforce NetworkPolicies.  [default: on]")]
PodMaxPids = Annotated[
    int | None,
    typer.Option(metavar="N", help="The most processes and threads in a pod.  [default: no limit]"),
]


def given_flags(
    images: list[str] | None, entrypoints: list[str] | None = None, **others: Any
) -> dict[str, Any]:
    """Return the flags that the user set, by their names in `Settings`. The rest keep their saved values."""
    flags = {name: value for name, value in others.items() if value is not None}
    if images:
        flags["images"] = tuple(map(parse_image_rule, filter(None, images)))
    if entrypoints:
        flags["entrypoints"] = tuple(map(parse_entrypoint_rule, filter(None, entrypoints)))
    return flags
