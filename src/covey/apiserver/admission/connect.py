"""The object that admission sees for an exec, an attach, a port-forward or a proxy request."""

from collections.abc import Mapping, Sequence

from covey.api.objects import Obj
from covey.api.resources import Resource
from covey.apiserver.request_info import parse_port

_KINDS = {"exec": "Exec", "attach": "Attach", "portforward": "PortForward", "proxy": "Proxy"}


def connect_options(
    resource: Resource, subresource: str, query: Mapping[str, Sequence[str]], path: str
) -> Obj:
    options: Obj = {"kind": f"{resource.kind}{_KINDS[subresource]}Options", "apiVersion": "v1"}
    if subresource == "proxy":
        return options | {"path": path}
    if subresource == "portforward":
        words = ",".join(query.get("ports", ())).split(",")
        ports = list(filter(None, map(parse_port, words)))
        return options | ({"ports": ports} if ports else {})
    for flag in ("stdin", "stdout", "stderr", "tty"):
        if flag in query and query[flag][0].lower() not in ("0", "false"):
            options[flag] = True
    given = {"container": "".join(query.get("container", ())[:1]), "command": query.get("command")}
    return options | {name: value for name, value in given.items() if value}
