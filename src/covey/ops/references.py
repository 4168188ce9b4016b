"""Finding what a user names, with near names when it is not there."""

from collections.abc import Iterable
from difflib import SequenceMatcher, get_close_matches

from covey.api.errors import CoveyError, NotFound
from covey.api.objects import Key, Obj, name_of, namespace_of
from covey.api.resources import BUILT_IN, LEADER_WORKER_SETS, PODS, Resource
from covey.client.protocol import Client

#: Known without asking the server.
FAMILIAR = (*BUILT_IN, LEADER_WORKER_SETS)


def near(word: str, known: Iterable[str]) -> str:
    """A closing hint such as `; did you mean web-0, web-1?`, or nothing if nothing is known."""
    known = sorted(set(known))
    if close := get_close_matches(word, known, n=5, cutoff=0.5):
        likeness = {name: SequenceMatcher(None, word, name).ratio() for name in close}
        nearest = sorted(name for name in close if likeness[name] >= max(likeness.values()) - 0.1)
        return f"; did you mean {', '.join(nearest)}?"
    return f"; there is {', '.join(known[:8])}{', ...' if len(known) > 8 else ''}" if known else ""


def _names(resource: Resource) -> tuple[str, ...]:
    qualified = f"{resource.singular}.{resource.group}"
    return (resource.plural, resource.singular, resource.id, qualified, *resource.short_names)


async def find_resource(client: Client, kind: str) -> Resource:
    if familiar := next((resource for resource in FAMILIAR if kind.lower() in _names(resource)), None):
        return familiar
    served = await client.resources()
    if custom := next((resource for resource in served if kind.lower() in _names(resource)), None):
        return custom
    raise CoveyError(f"there is no kind {kind!r}{near(kind.lower(), (r.singular for r in served))}")


async def find(
    client: Client, reference: str, namespace: str, default: Resource = PODS
) -> tuple[Resource, Obj]:
    """The object that `KIND/NAME` names. A bare name is of the `default` kind."""
    kind, slash, name = reference.rpartition("/")
    resource = await find_resource(client, kind) if slash else default
    key = Key(namespace if resource.namespaced else "", name)
    try:
        return resource, await client.get(resource, key)
    except NotFound as error:
        others = (await client.list(resource)).items
        if elsewhere := sorted(namespace_of(obj) for obj in others if name_of(obj) == name):
            hint = f"; there is one in namespace {', '.join(elsewhere)}"
        else:
            hint = near(name, (name_of(obj) for obj in others if namespace_of(obj) == key.namespace))
        raise NotFound(
            f"there is no {resource.singular} {name!r}{_within(key)}{hint}", error.details
        ) from None


async def find_one(client: Client, resource: Resource, reference: str, namespace: str) -> Obj:
    found, obj = await find(client, reference, namespace, resource)
    if found != resource:
        raise CoveyError(f"{reference!r} is not a {resource.singular}")
    return obj


def _within(key: Key) -> str:
    return "" if key.namespace in ("", "default") else f" in namespace {key.namespace}"
