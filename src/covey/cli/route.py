"""`covey route` shows which endpoints of a Service a pod's connections go to."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from covey.cli.common import options
from covey.cli.common.completion import complete_services
from covey.cli.common.output import align_columns, print_result
from covey.embedded.directory import ClusterDirectory

if TYPE_CHECKING:
    from covey.client.http import HttpClient
    from covey.ops.service_route import PortRoute, ServiceRoute


def route(
    pod: options.Pod,
    service: Annotated[
        str,
        typer.Argument(
            metavar="SERVICE", help="NAME, or NAME.NAMESPACE as in DNS.", autocompletion=complete_services
        ),
    ],
    output: options.Output = options.Format.TEXT,
    namespace: options.Namespace = "default",
    dir: options.Dir = None,
) -> None:
    """Show which of a Service's endpoints a pod reaches, with each one's score.

    \b
    Examples:
      covey route client-0 cache
      covey route client-0 cache.other-namespace -o json
    """
    from covey.api.objects import key_of
    from covey.api.resources import PODS, SERVICES
    from covey.embedded.connection import with_client
    from covey.ops.lookup import find_object_of_kind
    from covey.ops.service_route import find_service_route

    async def work(client: "HttpClient") -> "ServiceRoute":
        name, _, domain = service.partition(".")
        source = await find_object_of_kind(client, PODS, pod, namespace)
        target = await find_object_of_kind(client, SERVICES, name, domain.partition(".")[0] or namespace)
        return await find_service_route(client, key_of(source), key_of(target))

    found = with_client(ClusterDirectory.at(dir), work)
    if output is options.Format.JSON:
        print(json.dumps(asdict(found), indent=2))
    else:
        for line in _lines(found):
            print_result(line)


def _lines(found: "ServiceRoute") -> Iterator[str]:
    values = (f"no {key}" if value is None else f"{key}={value}" for key, value in found.affinity.items())
    yield (
        f"{found.pod} has {', '.join(values)}" if found.affinity else f"{found.service} has no covey/affinity"
    )
    if found.min_endpoints > 1:
        yield f"Lower tiers join until there are {found.min_endpoints} endpoints"
    if found.sticky_seconds:
        yield f"A client keeps its endpoint until it has not connected for {found.sticky_seconds} s"
    for port in found.ports:
        chosen = sum(endpoint.chosen for endpoint in port.endpoints)
        outcome = f"goes to {chosen} of {len(port.endpoints)} endpoints" if chosen else "refuses connections"
        if denied := sum(bool(endpoint.denied_by) for endpoint in port.endpoints):
            outcome += f", and a NetworkPolicy drops what goes to {denied} of them"
        yield ""
        yield f"{found.service} ({port.address}/{port.protocol}) {outcome}"
        yield from _endpoint_table(port) if port.endpoints else ()


def _endpoint_table(port: "PortRoute") -> list[str]:
    rows = [("", "POD", "ADDRESS", "NODE", "SCORE", "")]
    for endpoint in port.endpoints:
        score = "-" if endpoint.score is None else str(endpoint.score)
        rows.append(
            (
                "*" if endpoint.chosen else "",
                endpoint.pod or "-",
                endpoint.address,
                endpoint.node or "-",
                score,
                endpoint.reason or ",".join(endpoint.matched),
            )
        )
    return align_columns(rows, gap=2)
