"""Parses a request's method and URL, like upstream's `RequestInfoFactory`."""

import re
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import unquote

from covey.api.errors import BadRequest
from covey.api.selectors import FieldSelector

_VERBS = {  # method -> (the verb with a name, the verb without one)
    "GET": ("get", "list"),
    "POST": ("create", "create"),
    "PUT": ("update", "update"),
    "PATCH": ("patch", "patch"),
    "DELETE": ("delete", "deletecollection"),
}


class RequestInfo(NamedTuple):
    """What a request asks for. For a non-resource request, `plural` is empty and `path` is set."""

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
        """The resource as RBAC rules name it, such as `pods/log`."""
        return f"{self.plural}/{self.subresource}" if self.subresource else self.plural


def query_flag(query: Mapping[str, str], name: str) -> bool:
    """A boolean query parameter. As in Kubernetes, any value but 0 and false is true."""
    return name in query and query[name].lower() not in ("0", "false")


def query_int(query: Mapping[str, str], name: str) -> int | None:
    """A non-negative integer query parameter, or None if it is absent."""
    text = query.get(name)
    if not text:
        return None
    if not (text.isascii() and text.isdigit() and len(text) < 19):
        raise BadRequest(f"{name}: Invalid value: {text[:100]!r}: must be a whole number, 0 or more")
    return int(text)


def parse_request_info(method: str, raw_path: str, query: Mapping[str, str]) -> RequestInfo:
    parts = [unquote(part) for part in raw_path.strip("/").split("/")]
    if parts[0] == "api":
        parts.insert(1, "")
    if parts[0] not in ("api", "apis") or len(parts) < 4:
        return RequestInfo(method.lower(), path="/" + unquote(raw_path).strip("/"))
    _, group, version, *rest = parts
    watch = rest[0] == "watch" and len(rest) > 1  # the older spelling of ?watch=true
    if watch:
        rest = rest[1:]
    namespace = ""
    if rest[0] == "namespaces" and len(rest) > 1:
        namespace = rest[1]
        if len(rest) > 2 and (group or rest[2] not in ("status", "finalize")):
            rest = rest[2:]
    plural, name, subresource = rest[0], "".join(rest[1:2]), "/".join(rest[2:])
    if rest[2:3] == ["proxy"]:  # the rest is a path on the pod or the Service
        subresource = "proxy"
    object_verb, collection_verb = _VERBS.get(method, (method.lower(), method.lower()))
    verb = object_verb if name else collection_verb
    if (watch and method == "GET") or (verb == "list" and query_flag(query, "watch")):
        verb = "watch"
    if not name and verb in ("list", "watch") and "fieldSelector" in query:
        terms = FieldSelector.parse(query["fieldSelector"]).terms
        name = next((term.value for term in terms if term.field == "metadata.name" and term.equal), "")
    return RequestInfo(verb, group, version, plural, namespace, name, subresource)


def parse_port(text: str) -> int | None:
    return int(text) if re.fullmatch(r"[0-9]{1,5}", text) and 0 < int(text) < 1 << 16 else None
