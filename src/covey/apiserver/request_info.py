"""What a request asks for, read from its method and URL. Pure."""

from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import unquote

from covey.api.errors import BadRequest
from covey.api.selectors import FieldSelector

_VERBS = {  # with a name, and without
    "GET": ("get", "list"),
    "POST": ("create", "create"),
    "PUT": ("update", "update"),
    "PATCH": ("patch", "patch"),
    "DELETE": ("delete", "deletecollection"),
}


class Call(NamedTuple):
    """Either of a resource, or (where `plural` is empty) of a plain `path`."""

    verb: str
    group: str = ""
    version: str = ""
    plural: str = ""
    namespace: str = ""
    name: str = ""
    subresource: str = ""
    path: str = ""

    @property
    def resource(self) -> str:
        """As RBAC rules name it: `pods/log`."""
        return f"{self.plural}/{self.subresource}" if self.subresource else self.plural


def flag(query: Mapping[str, str], name: str) -> bool:
    """As in Kubernetes, any value but 0 and false is true."""
    return name in query and query[name].lower() not in ("0", "false")


def number(query: Mapping[str, str], name: str) -> int | None:
    text = query.get(name)
    if not text:
        return None
    if not (text.isascii() and text.isdigit() and len(text) < 19):
        raise BadRequest(f"{name}: Invalid value: {text[:100]!r}: must be a whole number, 0 or more")
    return int(text)


def parse_call(method: str, raw_path: str, query: Mapping[str, str]) -> Call:
    parts = [unquote(part) for part in raw_path.strip("/").split("/")]
    if parts[0] == "api":
        parts.insert(1, "")
    if parts[0] not in ("api", "apis") or len(parts) < 4:
        return Call(method.lower(), path="/" + unquote(raw_path).strip("/"))
    _, group, version, *rest = parts
    watch = rest[0] == "watch" and len(rest) > 1  # the older spelling of ?watch=true
    rest, namespace = rest[watch:], ""
    if rest[0] == "namespaces" and len(rest) > 1:
        namespace = rest[1]
        if len(rest) > 2 and (group or rest[2] not in ("status", "finalize")):
            rest = rest[2:]
    plural, name, subresource = rest[0], "".join(rest[1:2]), "/".join(rest[2:])
    verb = _VERBS.get(method, (method.lower(),) * 2)[not name]
    if (watch and method == "GET") or (verb == "list" and flag(query, "watch")):
        verb = "watch"
    if not name and verb in ("list", "watch") and "fieldSelector" in query:
        terms = FieldSelector.parse(query["fieldSelector"]).terms
        name = next((term.value for term in terms if term.field == "metadata.name" and term.equal), "")
    return Call(verb, group, version, plural, namespace, name, subresource)
